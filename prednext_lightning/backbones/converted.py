"""The spiking ResNet that a ReLU one becomes. Its layers have torchvision's keys."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.backbones.base import Backbone, check_clips
from prednext_lightning.backbones.motion import Input, as_input, input_channels, on_input
from prednext_lightning.backbones.resnet import BLOCKS_PER_STAGE, halved, new_conv
from prednext_lightning.errors import InputError
from prednext_lightning.jit.memory import in_small_pieces
from prednext_lightning.neurons import Activation, BatchNorm, RoundingIF, conv_norm_fire, streaming
from prednext_lightning.neurons.norm import evaluating
from prednext_lightning.neurons.template import copy_neuron, own_template, spike_levels
from prednext_lightning.neurons.unit import convolve, is_hooked, over_time


class Unit(NamedTuple):
    """A convolution, its BatchNorm and its neurons."""

    conv: nn.Conv2d
    norm: BatchNorm
    neuron: nn.Module


class ConvertedBlock(nn.Module):
    """A basic or a bottleneck block. `shapes` has each convolution's inputs, outputs, size and stride."""

    shortcut_gain: Tensor  # what a spike of the input is worth, in spikes of the output

    def __init__(self, shapes: list[tuple[int, int, int, int]], new_neuron: Callable[[], nn.Module]) -> None:
        super().__init__()
        for number, shape in enumerate(shapes, 1):
            for name, layer in ("conv", new_conv(*shape)), ("bn", BatchNorm(shape[1])), ("sn", new_neuron()):
                self.add_module(f"{name}{number}", layer)
        inputs, outputs = shapes[0][0], shapes[-1][1]
        self.length, self.halves = len(shapes), any(stride > 1 for *_, stride in shapes)
        self.downsample = (
            nn.Sequential(new_conv(inputs, outputs, 1, 1), BatchNorm(outputs)) if inputs != outputs else None
        )
        if self.downsample is None:
            self.register_buffer("shortcut_gain", torch.ones(outputs))

    def units(self) -> list[Unit]:
        layers: list[tuple] = [
            tuple(self._modules[f"{name}{n + 1}"] for name in ("conv", "bn", "sn")) for n in range(self.length)
        ]
        return [Unit(*each) for each in layers]

    def forward(self, x: Activation, recompute: bool = False) -> Activation:
        if self.downsample is None:
            shortcut = x.values * self.shortcut_gain.to(x.values.dtype)[:, None, None]
        else:
            shortcut = over_time(self.downsample[1], convolve(halved(x) if self.halves else x, self.downsample[0]))
        *branch, last = self.units()
        for unit in branch:
            x = conv_norm_fire(x, *unit, recompute=recompute)
        return conv_norm_fire(x, *last, before=Activation(shortcut), recompute=recompute)


class ConvertedResNet(Backbone):
    """The network that `pretrained` gives for a ReLU ResNet's weights: `[T, B, C, H, W]` to `[T, B, D]`.

    Its stem pools before its neurons, and its BatchNorm keeps the source's statistics, in training too.
    """

    worth: Tensor  # of one spike, in the source's units: each channel of each stage's output

    def __init__(
        self,
        depth: Literal[18, 34, 50] = 18,
        width: int = 64,
        neuron: RoundingIF | nn.ReLU | None = None,
        recompute: bool = False,
        in_channels: int = 3,
        input: Input = "rgb",
    ) -> None:
        """
        Args:
            depth: The number of layers.
            width: The channels of the stem.
            neuron: A template, copied for each layer. Unset, it has 4 levels. torch.nn.ReLU gives the source itself.
            recompute: Keep only spikes for the backward pass and run each convolution again: less memory, more time.
            in_channels: The channels of a frame.
            input: What the network sees: the frames, each frame less the one before it, or both as channels.
        """
        super().__init__()
        if depth not in (18, 34, 50):
            raise InputError(f"depth must be 18, 34 or 50, not {depth!r}.")
        if not isinstance(neuron, RoundingIF | nn.ReLU | None):
            raise InputError(
                f"A ReLU converts to RoundingIF, not to {type(neuron).__name__}. Distillation teaches others."
            )
        self.in_channels, self.input, self.recompute = in_channels, input, recompute
        new_neuron = partial(copy_neuron, own_template(self, neuron or RoundingIF(), {}), 1.0)
        self.conv1 = new_conv(input_channels(input, in_channels), width, 7, 2)
        self.bn1, self.sn1 = BatchNorm(width), new_neuron()
        inputs, self.stage_widths = width, []
        for stage, blocks in enumerate(BLOCKS_PER_STAGE[min(depth, 34)]):
            inner, layer = width * 2**stage, nn.ModuleList()
            for stride in [2 if stage else 1] + [1] * (blocks - 1):
                basic = [(inputs, inner, 3, stride), (inner, inner, 3, 1)]
                bottleneck = [(inputs, inner, 1, 1), (inner, inner, 3, stride), (inner, 4 * inner, 1, 1)]
                shapes = bottleneck if depth == 50 else basic
                layer.append(ConvertedBlock(shapes, new_neuron))
                inputs = shapes[-1][1]
            self.add_module(f"layer{stage + 1}", layer)
            self.stage_widths.append(inputs)
        self.out_features = inputs
        self.register_buffer("worth", torch.ones(sum(self.stage_widths)))
        self.register_buffer("converted_for", torch.tensor(spike_levels(self) or 0))  # levels, or 0 for ReLU
        self.register_load_state_dict_post_hook(_refuse_other_levels)
        self.note_layers()

    def stages(self) -> list[list[ConvertedBlock]]:
        """The blocks of each stage."""
        return [list(each) for each in self.children() if isinstance(each, nn.ModuleList)]  # type: ignore[arg-type]

    def units(self) -> Iterator[Unit]:
        """Each layer of neurons with what feeds it, in the order in which they run."""
        yield Unit(self.conv1, self.bn1, self.sn1)
        for stage in self.stages():
            for block in stage:
                yield from block.units()

    def forward(self, clips: Tensor) -> Tensor:
        """Each time step's mean output over space, in the source's units."""
        check_clips(clips, self.in_channels)
        return on_input(self, clips, lambda inputs: self._features(self._stage_spikes(inputs)[-1]))

    def features_and_maps(self, clips: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The features, and each stage's mean output over time `[B, C, H, W]` in the source's units."""
        check_clips(clips, self.in_channels)
        spikes = self._stage_spikes(as_input(clips, self.input))
        stages = zip(spikes, self.worth.split(self.stage_widths), strict=True)
        return self._features(spikes[-1]), [
            each.mean(0, dtype=worth.dtype) * worth[:, None, None] for each, worth in stages
        ]

    def _features(self, spikes: Tensor) -> Tensor:
        return spikes.mean((-2, -1), dtype=self.worth.dtype) * self.worth[-self.out_features :]

    def _stage_spikes(self, inputs: Tensor) -> list[Tensor]:
        outputs = []
        with nullcontext() if streaming.current() else evaluating(self):
            x = conv_norm_fire(Activation(inputs), self._stem, self.bn1, self.sn1)
            for stage in self.stages():
                for block in stage:
                    x = block(x, self.recompute)
                outputs.append(x.values)
        return outputs

    def _stem(self, frames: Tensor) -> Tensor:
        """A maximum of spikes would be too high, since their rounding differs from pixel to pixel."""

        def pooled(piece: Tensor) -> Tensor:
            return F.max_pool2d(self.conv1(piece), 3, 2, 1)

        if is_hooked(self.conv1):
            return pooled(frames)
        return in_small_pieces(pooled, frames, self.bn1.num_features * frames.shape[2] * frames.shape[3])


def _refuse_other_levels(network: Any, _keys: Any) -> None:
    """Each spike's worth is in the weights, so other levels would cut every channel's range."""
    saved, own = (f"{each} levels" if each else "ReLU" for each in (int(network.converted_for), spike_levels(network)))
    if saved != own:
        raise InputError(
            f"These weights are for {saved}, not for {own}. Convert the ReLU ResNet again with that neuron."
        )
