"""Running statistics that fit the network from its first batch on, however short its training."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class Tracked(NamedTuple):
    """A BatchNorm layer, and copies of its buffers."""

    layer: Any
    mean: Tensor
    variance: Tensor
    calls: Tensor


def fresh_norms(model: nn.Module) -> list[int]:
    """The places, among a model's BatchNorm layers, of those that still have their initial statistics."""
    layers = enumerate(_norms(model))
    return [place for place, each in layers if not each.running_mean.any() and (each.running_var == 1).all()]


def before_batch(model: nn.Module, fresh: Sequence[int], batches: int) -> list[Tracked]:
    """The `fresh` layers whose momentum is still too slow after so many batches."""
    return [
        Tracked(each, each.running_mean.clone(), each.running_var.clone(), each.num_batches_tracked.clone())
        for place, each in enumerate(_norms(model) if fresh else ())
        if place in fresh and each.momentum and batches < 2 / each.momentum
    ]


def catch_up(before: Tracked) -> None:
    """Lengthen the step that a layer's statistics just took, so that batch n weighs n and the initial values nothing.

    Changing the layer's momentum would do the same, but `torch.compile` would compile again for each value.
    """
    layer = before.layer
    calls = (layer.num_batches_tracked - before.calls).clamp(min=1).to(before.mean.dtype)
    taken, wanted = 1 - (1 - layer.momentum) ** calls, 2 * calls / (before.calls + 2 * calls)
    stretch = (wanted / taken).clamp(min=1)
    layer.running_mean.copy_(before.mean.lerp(layer.running_mean, stretch))
    layer.running_var.copy_(before.variance.lerp(layer.running_var, stretch).clamp(min=0))


def _norms(model: nn.Module) -> Iterator[Any]:
    return (each for each in model.modules() if isinstance(each, _BatchNorm) and each.running_mean is not None)
