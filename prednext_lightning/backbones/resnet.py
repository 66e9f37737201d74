"""SEW ResNet and Spiking ResNet, with the state-dict keys of SpikingJelly's models of those names, less `fc`."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from torch import Tensor, nn

from prednext_lightning.errors import InputError
from prednext_lightning.neurons import Activation, BatchNorm, conv_norm_fire
from prednext_lightning.neurons.template import copy_neuron
from prednext_lightning.neurons.unit import convolve, over_time
from prednext_lightning.specs import Recorded

VIDEO_THRESHOLD = 0.5

_BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}


class _Block(nn.Module):
    """Two convolutions with their neurons, and a projection for the shortcut where the shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int, new_neuron: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.conv1, self.bn1, self.sn1 = _conv(inputs, outputs, 3, stride), BatchNorm(outputs), new_neuron()
        self.conv2, self.bn2, self.sn2 = _conv(outputs, outputs, 3, 1), BatchNorm(outputs), new_neuron()
        self.downsample = nn.Sequential(_conv(inputs, outputs, 1, 1), BatchNorm(outputs)) if stride > 1 else None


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
            x = conv_norm_fire(_halved(x), conv, norm, self.downsample_sn, recompute=recompute)
        return conv_norm_fire(branch, self.conv2, self.bn2, self.sn2, after=x, recompute=recompute)


class SpikingBlock(_Block):
    """Adds the shortcut to the last neuron's input, so its output is binary."""

    def forward(self, x: Activation, recompute: bool = False) -> Activation:
        branch = conv_norm_fire(x, self.conv1, self.bn1, self.sn1, recompute=recompute)
        if self.downsample is not None:
            conv, norm = self.downsample
            x = Activation(over_time(norm, convolve(_halved(x), conv)))
        return conv_norm_fire(branch, self.conv2, self.bn2, self.sn2, before=x, recompute=recompute)


class _ResNet(Recorded):
    block: type[_Block]

    def __init__(
        self,
        depth: Literal[18, 34] = 18,
        width: int = 64,
        neuron: nn.Module | None = None,
        recompute: bool = False,
        in_channels: int = 3,
        stem: Literal["standard", "imagenet", "cifar"] = "standard",
    ) -> None:
        """
        Args:
            depth: The number of layers.
            width: The channels of the first stage. The features are eight times as many.
            neuron: A template, copied for each layer: any module over `[T, ...]`. Unset, it is LIF.
            recompute: Keep only spikes for the backward pass and run each convolution again: less memory, more time.
            in_channels: The channels of a frame.
            stem: "standard" and "imagenet" are a 7×7 convolution and pooling, which quarter the size. "cifar" is a
                3×3 convolution that keeps it. A neuron's unset threshold is 0.5 with the first, which is for video,
                and 1 with the others. On the command line it follows the data set.
        """
        super().__init__()
        if depth not in _BLOCKS_PER_STAGE:
            raise InputError(f"depth must be 18 or 34, not {depth!r}.")
        if stem not in ("standard", "imagenet", "cifar"):
            raise InputError(f"stem must be 'standard', 'imagenet' or 'cifar', not {stem!r}.")
        if width < 1 or in_channels < 1:
            raise InputError(f"width and in_channels must be at least 1, not {width} and {in_channels}.")
        self.in_channels, self.out_features, self.recompute = in_channels, 8 * width, recompute
        self.pool = stem != "cifar"
        new_neuron = partial(copy_neuron, neuron, VIDEO_THRESHOLD if stem == "standard" else 1.0)

        def stage(inputs: int, outputs: int, stride: int, blocks: int) -> nn.ModuleList:
            rest = (self.block(outputs, outputs, 1, new_neuron) for _ in range(blocks - 1))
            return nn.ModuleList([self.block(inputs, outputs, stride, new_neuron), *rest])

        blocks = _BLOCKS_PER_STAGE[depth]
        self.conv1 = _conv(in_channels, width, 7, 2) if self.pool else _conv(in_channels, width, 3, 1)
        self.bn1, self.sn1 = BatchNorm(width), new_neuron()
        self.layer1 = stage(width, width, 1, blocks[0])
        self.layer2 = stage(width, 2 * width, 2, blocks[1])
        self.layer3 = stage(2 * width, 4 * width, 2, blocks[2])
        self.layer4 = stage(4 * width, 8 * width, 2, blocks[3])

    def forward(self, clips: Tensor) -> Tensor:
        """`[T, B, C, H, W]` to each time step's mean output over space, `[T, B, D]`."""
        check_clips(clips, self.in_channels)
        x = conv_norm_fire(Activation(clips), self.conv1, self.bn1, self.sn1, pool=self.pool, recompute=self.recompute)
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            x = block(x, self.recompute)
        return x.values.mean((-2, -1))


class SEWResNet(_ResNet):
    """Spike-element-wise ResNet with ADD (Fang et al. 2021): `[T, B, C, H, W]` to `[T, B, D]`."""

    block = SEWBlock


class SpikingResNet(_ResNet):
    """ResNet with a neuron in place of each ReLU: `[T, B, C, H, W]` to `[T, B, D]`."""

    block = SpikingBlock


def check_clips(clips: Tensor, channels: int) -> None:
    """Refuse what is not a batch of clips, time first."""
    if clips.ndim != 5 or clips.shape[2] != channels or clips.numel() == 0 or not clips.is_floating_point():
        raise InputError(
            f"The backbone takes float clips [T, B, {channels}, H, W], not {clips.dtype} {list(clips.shape)}."
        )


def _halved(x: Activation) -> Activation:
    """The stride of a 1×1 convolution, taken before it: oneDNN's own corrupts memory below 8 channels-last channels."""
    return Activation(x.values[..., ::2, ::2], None if x.compact is None else x.compact[:, :, ::2, ::2])


def _conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv
