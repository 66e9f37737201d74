"""SEW ResNet and Spiking ResNet, with the state-dict keys of SpikingJelly's models of those names, less `fc`."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones.base import VIDEO_THRESHOLD, Backbone, check_clips
from prednext_lightning.backbones.motion import Input, input_channels, on_input
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import Activation, BatchNorm, Neuron, conv_norm_fire
from prednext_lightning.neurons.template import AnyNeuron, copy_neuron, own_template
from prednext_lightning.neurons.unit import convolve, over_time

log = logging.getLogger(__name__)

type Stem = Literal["standard", "imagenet", "cifar"]

BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}


class _Block(nn.Module):
    """Two convolutions with their neurons, and a projection for the shortcut where the shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int, new_neuron: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.conv1, self.bn1, self.sn1 = new_conv(inputs, outputs, 3, stride), BatchNorm(outputs), new_neuron()
        self.conv2, self.bn2, self.sn2 = new_conv(outputs, outputs, 3, 1), BatchNorm(outputs), new_neuron()
        self.downsample = nn.Sequential(new_conv(inputs, outputs, 1, 1), BatchNorm(outputs)) if stride > 1 else None


class SEWBlock(_Block):
    """Adds the shortcut's spikes to the branch's, so its output counts spikes."""

    def __init__(self, inputs: int, outputs: int, stride: int, new_neuron: Callable[[], nn.Module]) -> None:
        super().__init__(inputs, outputs, stride, new_neuron)
        if self.downsample is not None:
            self.downsample_sn = new_neuron()

    def forward(self, x: Activation, recompute: bool = False) -> Activation:
        branch = conv_norm_fire(x, self.conv1, self.bn1, self.sn1, recompute=recompute)
        if self.downsample is not None:
            conv, norm = self.downsample
            x = conv_norm_fire(halved(x), conv, norm, self.downsample_sn, recompute=recompute)
        return conv_norm_fire(branch, self.conv2, self.bn2, self.sn2, after=x, recompute=recompute)


class SpikingBlock(_Block):
    """Adds the shortcut to the last neuron's input, so its output is binary."""

    def forward(self, x: Activation, recompute: bool = False) -> Activation:
        branch = conv_norm_fire(x, self.conv1, self.bn1, self.sn1, recompute=recompute)
        if self.downsample is not None:
            conv, norm = self.downsample
            x = Activation(over_time(norm, convolve(halved(x), conv)))
        return conv_norm_fire(branch, self.conv2, self.bn2, self.sn2, before=x, recompute=recompute)


class ResNet(Backbone):
    """What the two kinds of block share."""

    block: type[_Block]

    def __init__(
        self,
        depth: Literal[18, 34] = 18,
        width: int = 64,
        neuron: AnyNeuron | None = None,
        recompute: bool = False,
        in_channels: int | None = None,
        stem: Stem | None = None,
        input: Input = "rgb",
    ) -> None:
        """
        Args:
            depth: The number of layers.
            width: The channels of the first stage. The features are eight times as many.
            neuron: A template, copied for each layer: any module over `[T, ...]`. Unset, it is LIF.
            recompute: Keep only spikes for the backward pass and run each convolution again: less memory, more time.
            in_channels: The channels of a frame. Unset, they follow the data.
            stem: "standard" and "imagenet" are a 7×7 convolution and pooling, which quarter the size. "cifar" is a
                3×3 convolution that keeps it. A neuron's unset threshold is 0.5 with the first, which is for video,
                and 1 with the others. Unset, it follows the starting weights or the data set.
            input: What the network sees: the frames, each frame less the one before it, or both as channels.
        """
        super().__init__()
        if depth not in BLOCKS_PER_STAGE:
            raise InputError(f"depth must be 18 or 34, not {depth!r}.")
        if stem not in (None, "standard", "imagenet", "cifar"):
            raise InputError(f"stem must be 'standard', 'imagenet' or 'cifar', not {stem!r}.")
        if width < 1:
            raise InputError(f"width must be at least 1, not {width}.")
        self.out_features, self.recompute = 8 * width, recompute
        self.stem, self.input, self._random_state = stem, input, torch.get_rng_state()
        new_neuron = partial(copy_neuron, own_template(self, neuron, self.neuron_defaults), _threshold(stem))

        def stage(inputs: int, outputs: int, stride: int, blocks: int) -> nn.ModuleList:
            rest = (self.block(outputs, outputs, 1, new_neuron) for _ in range(blocks - 1))
            return nn.ModuleList([self.block(inputs, outputs, stride, new_neuron), *rest])

        blocks = BLOCKS_PER_STAGE[depth]
        channels = input_channels(input, self.start_channels(in_channels))
        self.conv1 = new_conv(channels, width, 7, 2) if stem != "cifar" else new_conv(channels, width, 3, 1)
        self.bn1, self.sn1 = BatchNorm(width), new_neuron()
        self.layer1 = stage(width, width, 1, blocks[0])
        self.layer2 = stage(width, 2 * width, 2, blocks[1])
        self.layer3 = stage(2 * width, 4 * width, 2, blocks[2])
        self.layer4 = stage(4 * width, 8 * width, 2, blocks[3])
        if in_channels is not None:
            self.settle_channels(in_channels)
        self.note_layers()

    def settle_stem(self, stem: Stem) -> None:
        """Become the network that this stem would have built, unless it has one. What the user changed stays."""
        if self.stem is not None or not specs.takes(type(self), "stem"):
            return
        self.stem = stem = "standard" if stem == "cifar" and not self._redraw_for_cifar() else stem
        specs.revise(self, stem=stem)
        for neuron in self.modules():
            if isinstance(neuron, Neuron):
                neuron._default_threshold = _threshold(stem)

    def _redraw_for_cifar(self) -> bool:
        """The same seed then gives the same weights as with stem="cifar", and leaves the generator where that would."""

        def built_with(stem: Any) -> ResNet:
            torch.set_rng_state(self._random_state)
            return type(self)(**specs.given_arguments(self) | {"stem": stem})

        own, drawn = dict(self.named_parameters()), built_with("standard").named_parameters()
        untouched = [name for name, each in drawn if name in own and torch.equal(each, own[name].to(each))]
        if "conv1.weight" not in untouched:
            log.info("The ResNet keeps its 7×7 stem, whose weights are no longer those that it started with.")
            return False
        wanted = built_with("cifar")
        for name in untouched:
            own[name].data = wanted.get_parameter(name).data.to(own[name])
        self.conv1.kernel_size, self.conv1.stride, self.conv1.padding = (3, 3), (1, 1), (1, 1)
        return True

    def forward(self, clips: Tensor) -> Tensor:
        """`[T, B, C, H, W]` to each time step's mean output over space, `[T, B, D]`; T - 1 of differences."""
        check_clips(clips, self.in_channels)
        return on_input(self, clips, self._features)

    def _features(self, inputs: Tensor) -> Tensor:
        x, pool = Activation(inputs), self.stem != "cifar"
        x = conv_norm_fire(x, self.conv1, self.bn1, self.sn1, pool=pool, recompute=self.recompute)
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            x = block(x, self.recompute)
        return x.values.mean((-2, -1))


class SEWResNet(ResNet):
    """Spike-element-wise ResNet with ADD (Fang et al. 2021): `[T, B, C, H, W]` to `[T, B, D]`."""

    block = SEWBlock


class SpikingResNet(ResNet):
    """ResNet with a neuron in place of each ReLU: `[T, B, C, H, W]` to `[T, B, D]`."""

    block = SpikingBlock


def _threshold(stem: Stem | None) -> float:
    return VIDEO_THRESHOLD if stem in (None, "standard") else 1.0


def halved(x: Activation) -> Activation:
    """The stride of a 1×1 convolution, taken before it: oneDNN's own corrupts memory below 8 channels-last channels."""
    return Activation(x.values[..., ::2, ::2], None if x.compact is None else x.compact[:, :, ::2, ::2])


def new_conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Conv2d:
    """A convolution with no bias, padded to keep the size at stride 1."""
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv
