"""What our networks tell a model beyond `out_features`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import streaming
from prednext_lightning.neurons.streaming import StreamState

VIDEO_THRESHOLD = 0.5
_RGB = 3
MEAN, STD = 0.45, 0.225  # what normalises the frames that a backbone gets


class Backbone(specs.Recorded):
    """The base of our networks. One of your own needs no base class."""

    clip_defaults: ClassVar[Mapping[str, Any]] = {}  # in place of a data set's recipe
    neuron_defaults: ClassVar[Mapping[str, Any]] = {}  # in place of a neuron's signature
    out_features: int
    in_channels: int
    _channels_are_open = False
    _built_layers: Mapping[str, type] = {}

    def step(self, frame: Tensor, state: Mapping[str, Tensor] | None = None) -> tuple[Tensor, StreamState]:
        """The features `[B, D]` of one more frame `[B, C, H, W]`, and the next state. None is rest.

        It runs as in evaluation, with no gradient, and leaves `state` as it is.
        """
        if frame.ndim != 4:
            raise InputError(f"step takes one frame of each stream, [B, C, H, W], not {list(frame.shape)}.")
        return streaming.step(self, frame, state)

    def new_head(self, classes: int) -> nn.Module:
        """What `Finetune` puts on the features."""
        return nn.Linear(self.out_features, classes)

    def settle_channels(self, channels: int) -> bool:
        """Take frames of this many channels, if the constructor left that open. Returns whether the weights changed."""
        if not self._channels_are_open or channels > _RGB:
            return False
        self._channels_are_open = False
        specs.revise(self, in_channels=channels)
        if channels == self.in_channels:
            return False
        first = next(each for each in self.modules() if isinstance(each, nn.Conv2d))
        first.in_channels, self.in_channels = first.in_channels // _RGB * channels, channels
        first.weight.data = first.weight.data[:, : first.in_channels].clone()
        return True

    def start_channels(self, given: int | None) -> int:
        """The channels to build the first convolution for. `settle_channels` drops any that are not needed."""
        if given is not None and given < 1:
            raise InputError(f"in_channels must be at least 1, not {given}.")
        self.in_channels = max(given or _RGB, _RGB)
        self._channels_are_open = self.in_channels == _RGB
        return self.in_channels

    def note_layers(self) -> None:
        """The constructor's last call. A subclass's constructor may go on, and is run again by a checkpoint."""
        if type(self).__init__.__module__.startswith(str(__package__)):
            self._built_layers = {name: type(layer) for name, layer in self.named_modules()}

    def refuse_replaced_layers(self) -> None:
        """A layer with no weights, put in the place of another, would be lost without a word when it is loaded."""
        now = {specs.uncompiled(name): layer for name, layer in self.named_modules()}
        for name, kind in self._built_layers.items():
            if not isinstance(now.get(name), _BatchNorm if issubclass(kind, _BatchNorm) else kind):
                raise InputError(
                    f"{name} was replaced after its {type(self).__name__} was built, so a checkpoint could not rebuild "
                    "it. Give a neuron as `neuron`, or make the change in a subclass's constructor."
                )


def check_clips(clips: Tensor, channels: int) -> None:
    """Refuse what is not a batch of clips, time first."""
    if clips.ndim != 5 or clips.shape[2] != channels or clips.numel() == 0 or not clips.is_floating_point():
        raise InputError(
            f"The backbone takes float clips [T, B, {channels}, H, W], not {clips.dtype} {list(clips.shape)}."
        )
