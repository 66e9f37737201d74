"""The two plain networks of the self-prediction paper: appendices A.1 and C of Huang et al., arXiv 2601.21823."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, override

import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.backbones.base import Backbone, check_clips
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import Activation, BatchNorm, conv_norm_fire
from prednext_lightning.neurons.foreign import fire
from prednext_lightning.neurons.template import AnyNeuron, copy_neuron, own_template
from prednext_lightning.neurons.unit import over_time

_SIDE = 32
_VOTERS = 10
_USUAL_FIRING_RATE = 0.1


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], neuron: nn.Module) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=(kernel[0] // 2, kernel[1] // 2), bias=False)
        self.bn, self.sn = BatchNorm(outputs), neuron

    def forward(self, x: Activation, recompute: bool) -> Activation:
        return conv_norm_fire(x, self.conv, self.bn, self.sn, recompute=recompute)


class _Dense(nn.Module):
    """A Linear layer on spikes, with its neurons."""

    def __init__(self, inputs: int, outputs: int, neuron: nn.Module) -> None:
        super().__init__()
        self.linear, self.sn = nn.Linear(inputs, outputs), neuron
        # No BatchNorm follows, and from torch's own start no current would reach the threshold.
        nn.init.normal_(self.linear.weight, std=1 / math.sqrt(_USUAL_FIRING_RATE * inputs))

    def forward(self, x: Tensor) -> Tensor:
        return fire(self.sn, self.linear(x))


class VotingHead(_Dense):
    """From features `[T, ..., D]` to logits `[..., classes]`: the votes of each class's ten neurons per time step."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).mean(dim=0).unflatten(-1, (-1, _VOTERS)).sum(dim=-1)


class _PlainNet(Backbone):
    """Stages of convolutions with pooling between them, then one Linear layer of neurons."""

    def __init__(
        self,
        stages: list[list[int]],
        kernel: tuple[int, int],
        dense: tuple[int, int],
        neuron: nn.Module | None,
        recompute: bool,
    ) -> None:
        super().__init__()
        if stages[0][1] < 1:
            raise InputError(f"width must be at least 1, not {stages[0][1]}.")
        self.recompute, self.out_features = recompute, dense[1]
        self._new_neuron = partial(copy_neuron, own_template(self, neuron, self.neuron_defaults), 1.0)
        self.stages: Any = nn.ModuleList(
            nn.ModuleList(_Unit(*channels, kernel, self._new_neuron()) for channels in pairwise(stage))
            for stage in stages
        )
        self.dense = _Dense(*dense, self._new_neuron())
        self.note_layers()

    def _stage(self, number: int, images: Tensor) -> Tensor:
        x = Activation(images)
        for unit in self.stages[number]:
            x = unit(x, self.recompute)
        return x.values

    def _features(self, images: Tensor) -> Tensor:
        return self.dense(images.movedim(2, -1).flatten(2))  # In the order of memory, so nothing is copied.


class CIFAR10Net(_PlainNet):
    """Six convolutions and a Linear layer: `[T, B, C, 32, 32]` to `[T, B, 4 · width]`. Its head votes."""

    clip_defaults: ClassVar[Mapping[str, Any]] = {"size": _SIDE}

    def __init__(
        self, width: int = 128, neuron: AnyNeuron | None = None, recompute: bool = False, in_channels: int | None = None
    ) -> None:
        """
        Args:
            width: The channels of the first stage. The second has twice as many, and the third four times.
            neuron: A template, copied for each layer: any module over `[T, ...]`. Unset, it is LIF.
            recompute: Keep only spikes for the backward pass and run each convolution again: less memory, more time.
            in_channels: The channels of a frame. Unset, they follow the data.
        """
        stages = [
            [self.start_channels(in_channels), width],
            [width, 2 * width, 2 * width],
            [2 * width, *[4 * width] * 3],
        ]
        super().__init__(stages, (3, 3), (4 * width * (_SIDE // 4) ** 2, 4 * width), neuron, recompute)
        if in_channels is not None:
            self.settle_channels(in_channels)

    @override
    def new_head(self, classes: int) -> nn.Module:
        return VotingHead(self.out_features, _VOTERS * classes, self._new_neuron())

    def forward(self, clips: Tensor) -> Tensor:
        _check(self, clips, (_SIDE, _SIDE), "Give --data.size 32.")
        x = self._stage(0, clips)
        for number in (1, 2):
            x = self._stage(number, over_time(partial(F.max_pool2d, kernel_size=2), x))
        return self._features(x)


class CIFAR10NetSeq(_PlainNet):
    """Six 1-D convolutions and a Linear layer over an image's columns: `[T, B, 3, 32, 1]` to `[T, B, 2 · width]`."""

    clip_defaults: ClassVar[Mapping[str, Any]] = {"size": _SIDE, "columns": True}
    neuron_defaults: ClassVar[Mapping[str, Any]] = {"reset": "soft"}
    in_channels = 3

    def __init__(self, width: int = 128, neuron: AnyNeuron | None = None, recompute: bool = False) -> None:
        """
        Args:
            width: The channels of every convolution.
            neuron: A template, copied for each layer: any module over `[T, ...]`. Unset, it is LIF. Here a reset is
                soft unless it is given.
            recompute: Keep only spikes for the backward pass and run each convolution again: less memory, more time.
        """
        stages = [[3, width, width, width], [width] * 4]
        super().__init__(stages, (1, 3), (width * _SIDE // 4, 2 * width), neuron, recompute)

    def forward(self, clips: Tensor) -> Tensor:
        _check(self, clips, (_SIDE, 1), "It needs images, with --data.size 32 and --data.columns true.")
        x = clips.transpose(-1, -2)  # Convolution libraries are fastest along the last axis.
        for number in (0, 1):
            x = over_time(partial(F.avg_pool2d, kernel_size=(1, 2)), self._stage(number, x))
        return self._features(x)


def _check(network: Backbone, clips: Tensor, shape: tuple[int, int], cure: str) -> None:
    check_clips(clips, network.in_channels)
    if clips.shape[3:] != shape:
        raise InputError(f"{type(network).__name__} takes frames of {shape}, not {tuple(clips.shape[3:])}. {cure}")
