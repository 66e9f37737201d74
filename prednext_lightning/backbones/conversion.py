"""From a ReLU ResNet's weights to spikes: what a spike is worth in each channel, and a bias that keeps its mean."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones.converted import ConvertedResNet, Unit
from prednext_lightning.backbones.two_stream import TwoStream
from prednext_lightning.neurons import Neuron

CLIPS = 32  # A quarter of them are kept apart, to say how close the result is.
_FRAMES = 8
_VALUES = 4096  # of each channel, for the search of its range


class Calibration(NamedTuple):
    """What `calibrate` found."""

    table: Tensor  # [2, channels of all layers]: a spike's worth, and the bias in the neuron's units
    cosine: float  # of the centred features with the source's; with two streams, the lower one


def fitted_to_stem(weights: Mapping[str, Tensor], input: str, scale: Tensor, shift: Tensor) -> dict[str, Tensor]:
    """A ReLU ResNet's weights for our stem. It was trained on frames that are `scale` times ours, plus `shift`."""
    conv, mean, gain = (weights[key].float() for key in ("conv1.weight", "bn1.running_mean", "bn1.weight"))
    if input != "difference" and conv.shape[1] == len(scale):
        conv, mean = conv * scale[:, None, None], mean - conv.sum((2, 3)) @ shift
    if input == "both":
        conv = torch.cat([conv, torch.zeros_like(conv)], dim=1)
    # Pooling comes before BatchNorm here, which is the same only under a positive gain.
    sign = torch.where(gain < 0, -1.0, 1.0)
    stem = {"conv1.weight": conv * sign.view(-1, 1, 1, 1), "bn1.running_mean": mean * sign, "bn1.weight": gain * sign}
    return {**weights, **stem}


def _relu_twin(network: ConvertedResNet) -> ConvertedResNet:
    """The same layers and weights with ReLU for each neuron."""
    with torch.random.fork_rng(devices=[]):
        twin = specs.build(specs.describe(network), neuron=nn.ReLU())
    twin.to(network.worth).load_state_dict(network.state_dict() | {"converted_for": twin.converted_for}, strict=False)
    return twin


def spiking_parts(backbone: nn.Module) -> list[ConvertedResNet]:
    """The networks in `backbone` whose weights need converting when they come from a ReLU one."""
    return [each for each in backbone.modules() if isinstance(each, ConvertedResNet) and isinstance(each.sn1, Neuron)]


def calibrate(backbone: nn.Module, clips: Tensor) -> Calibration:
    """Convert a backbone that holds ReLU weights, in place, on clips `[T, B, C, H, W]`. It needs no labels."""
    both = specs.unwrapped(backbone)
    sparse = {both.appearance: clips[:: both.every]} if isinstance(both, TwoStream) else {}
    tables, cosines = zip(*(_calibrate(each, sparse.get(each, clips)) for each in spiking_parts(backbone)), strict=True)
    return Calibration(torch.cat(tables, dim=1), min(cosines))


@torch.no_grad()
def _calibrate(network: ConvertedResNet, clips: Tensor) -> Calibration:
    source, clips = _relu_twin(network), clips[:_FRAMES].to(network.worth)
    is_apart = torch.arange(clips.shape[1]) % 4 == 3
    fitted, apart = clips[:, ~is_apart], clips[:, is_apart] if is_apart.any() else clips
    worths, means, biases = [], [], []

    def measure(levels: int, _relu: nn.Module, _inputs: Any, outputs: Tensor) -> None:
        values = outputs.movedim(2, -1).flatten(0, -2)
        # A mean over time resolves finer than one step does.
        worths.append(_best_range(values, round(len(outputs) ** 0.5) * levels) / levels)
        means.append(values.mean(0))

    def correct(unit: Unit, target: Tensor, neuron: Any, inputs: tuple[Tensor]) -> Tensor:
        biases.append(_matching_bias(neuron, inputs[0], target))
        unit.norm.bias.add_(biases[-1])
        return inputs[0] + biases[-1][:, None, None]

    units: list[Any] = list(network.units())
    with ExitStack() as hooks:
        for unit, twin in zip(units, source.units(), strict=True):
            hooks.enter_context(twin.neuron.register_forward_hook(partial(measure, unit.neuron.levels)))
        centre = source(fitted).mean((0, 1))
    _rescale(network, worths)
    with ExitStack() as hooks:
        for unit, mean, worth in zip(units, means, worths, strict=True):
            hooks.enter_context(unit.neuron.register_forward_pre_hook(partial(correct, unit, mean / worth)))
        network(fitted)
    # One clip alone would be its own centre.
    ours, theirs = (each(apart).mean(0) - centre * (clips.shape[1] > 1) for each in (network, source))
    table = torch.stack([torch.cat(worths), torch.cat(biases)])
    return Calibration(table.cpu(), F.cosine_similarity(ours, theirs).mean().item())


@torch.no_grad()
def convert_as_before(network: ConvertedResNet, table: Tensor) -> None:
    """Give the network that `calibrate` gave, from its `table`."""
    units = list(network.units())
    worths, biases = (row.split([unit.conv.out_channels for unit in units]) for row in table.to(network.worth))
    _rescale(network, list(worths))
    for unit, bias in zip(units, biases, strict=True):
        unit.norm.bias.add_(bias)


def _best_range(values: Tensor, steps: int) -> Tensor:
    """Each channel's largest value to represent: the one with the least squared error, given `steps` steps."""
    if len(values) > _VALUES:
        values = values[torch.randperm(len(values), generator=torch.Generator().manual_seed(0))[:_VALUES]]
    ranges = values.amax(0).clamp(min=1e-6) * torch.logspace(-1, 0, 24).to(values)[:, None]
    errors = [((values / step).round().clamp(max=steps) * step - values).square().sum(0) for step in ranges / steps]
    best = ranges.gather(0, torch.stack(errors).argmin(0, keepdim=True))[0]
    # A channel that these clips hardly wake may wake on others.
    return best.clamp(min=best.mean() / 10)


def _matching_bias(neuron: Any, current: Tensor, target: Tensor) -> Tensor:
    """What to add to each channel of `current`, `[T, B, C, H, W]`, for `target` spikes on average."""
    bias, others = torch.zeros_like(target), (0, 1, 3, 4)
    awake = (current > 0).to(target.dtype).mean(others).clamp(min=0.2)
    for _ in range(6):
        bias += (target - neuron.forward(current + bias[:, None, None]).mean(others)) / awake * neuron.v_threshold
    return bias


def _rescale(network: ConvertedResNet, worths: list[Tensor]) -> None:
    """Fold each layer's worth into the weights, so that all layers take and give spikes."""
    units: list[Any] = list(network.units())
    worth = {unit.neuron: each for unit, each in zip(units, worths, strict=True)}
    per_threshold = {neuron: each / neuron.v_threshold for neuron, each in worth.items()}
    _rescale_layer(
        network.conv1, network.bn1, torch.ones_like(network.conv1.weight[0, :, 0, 0]), per_threshold[network.sn1]
    )
    taken, outputs = worth[network.sn1], []
    for stage in network.stages():
        for block in stage:
            given = per_threshold[block.units()[-1].neuron]
            if block.downsample is None:
                block.shortcut_gain.copy_(taken / given)
            else:
                _rescale_layer(block.downsample[0], block.downsample[1], taken, given)
            for conv, norm, neuron in block.units():
                _rescale_layer(conv, norm, taken, per_threshold[neuron])
                taken = worth[neuron]
        outputs.append(taken)
    network.worth.copy_(torch.cat(outputs))


def _rescale_layer(conv: Any, norm: Any, taken: Tensor, given: Tensor) -> None:
    # The weights keep their size, so that the source's learning rates still suit them.
    typical = taken.square().mean().sqrt()
    conv.weight *= (taken / typical)[:, None, None]
    norm.running_mean /= typical
    norm.weight *= typical / given
    norm.bias /= given
