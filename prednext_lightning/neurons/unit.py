"""Convolution, BatchNorm, neuron and what follows them as one function, fused wherever that gives the same result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.foreign import fire
from prednext_lightning.neurons.kernels import ops
from prednext_lightning.neurons.kernels.convolution import Convolution
from prednext_lightning.neurons.norm import BatchNorm, statistics

type Layer = Callable[[Tensor], Tensor]


class Activation(NamedTuple):
    """What one layer hands to the next."""

    values: Tensor  # [T, B, C, H, W]
    compact: Tensor | None = None  # the same as uint8 [T, B, H, W, C], if a kernel made them; kept for backward


class SpikeObserver(ABC):
    """A forward hook for neurons that only looks. Any other hook makes its layer run unfused; this one does not."""

    @abstractmethod
    def observe(self, spikes: Tensor) -> None:
        """Take one call's spikes, `[T, ...]`. From the fused operation they are uint8."""

    def __call__(self, module: nn.Module, inputs: Any, spikes: Tensor) -> None:
        self.observe(spikes.detach())


def count_spikes(spikes: Tensor) -> Tensor:
    """Every spike, so that a level of n counts n. Of real values, such as a ReLU's, each one that is not 0 counts."""
    if not spikes.is_floating_point():
        return spikes.sum()
    return torch.where((spikes.frac() == 0).all(), spikes.abs().sum(dtype=torch.int64), torch.count_nonzero(spikes))


def conv_norm_fire(
    x: Activation,
    conv: Layer,
    norm: nn.Module,
    neuron: nn.Module,
    *,
    before: Activation | None = None,
    after: Activation | None = None,
    pool: bool = False,
    recompute: bool = False,
) -> Activation:
    """`pool(neuron(norm(conv(x)) + before)) + after`, with time folded into the batch for `conv` and `norm`.

    Args:
        x: The input, in any memory layout.
        conv: A module or a function over `[N, C, H, W]`.
        norm: Likewise.
        neuron: A module over `[T, B, C, H, W]`.
        before: A shortcut into the neuron.
        after: A shortcut around it. A chain of these may count up to 255 spikes.
        pool: Whether 3×3 max pooling with stride 2 follows the neuron.
        recompute: Whether the backward pass runs the convolution again, so that its output is not kept.
    """
    if isinstance(neuron, Neuron) and _can_fuse(norm, neuron, x.values.device):
        # Only counts of spikes are sure to fit uint8.
        inside = after if after is not None and after.compact is not None and not pool else None
        out = _fused(x, conv, norm, neuron, before=before, after=inside, pool=pool, recompute=recompute)
        return out if after is None or inside is not None else Activation(out.values + after.values)
    current = over_time(norm, convolve(x, conv))
    if before is not None:
        current = current + before.values
    spikes = fire(neuron, current)
    if pool:
        spikes = F.max_pool2d(spikes.flatten(0, 1), 3, 2, 1).unflatten(0, spikes.shape[:2])
    return Activation(spikes if after is None else spikes + after.values)


def convolve(x: Activation, conv: Layer) -> Tensor:
    """`conv` at each time step. It keeps `x` as uint8 where it can."""
    if x.compact is None or not _is_plain(conv):
        return over_time(conv, x.values)
    return _convolve(x, cast(nn.Conv2d, conv))[0].movedim(-1, 2)


def over_time(module: Layer, x: Tensor) -> Tensor:
    """`module` on `[T, B, ...]`, with time folded into the batch."""
    return module(x.flatten(0, 1)).unflatten(0, x.shape[:2])


def is_hooked(module: nn.Module) -> bool:
    """Whether a hook waits for a call of `module`, which the fused operation would skip."""
    others = module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(others) or not all(isinstance(hook, SpikeObserver) for hook in module._forward_hooks.values())


def _can_fuse(norm: nn.Module, neuron: Neuron, device: torch.device) -> bool:
    # Lightning's `sync_batchnorm=True` swaps in SyncBatchNorm, which over all ranks means the same as ours.
    known = type(norm) is BatchNorm or (type(norm) is nn.SyncBatchNorm and norm.process_group is None)
    return known and not is_hooked(norm) and not is_hooked(neuron) and neuron.why_unfused(device) is None


def _is_plain(conv: Layer) -> bool:
    return (
        type(conv) is nn.Conv2d
        and conv.bias is None
        and (conv.groups, conv.dilation, conv.padding_mode) == (1, (1, 1), "zeros")
        and not isinstance(conv.padding, str)
        and not is_hooked(conv)
    )


def _fused(
    x: Activation, conv: Layer, norm: Any, neuron: Neuron, *, before: Activation | None, after: Activation | None,
    pool: bool, recompute: bool,
) -> Activation:  # fmt: skip
    if not _is_plain(conv):
        y, recipe = _last(over_time(conv, x.values)), None
    elif x.values.stride(0) == 0 and not x.values.requires_grad:
        # One image at every time step, as `expand` gives it.
        once, _ = _convolve(Activation(x.values[:1]), cast(nn.Conv2d, conv))
        y, recipe = once.expand(len(x.values), *once.shape[1:]), None
    else:
        y, recipe = _convolve(x, cast(nn.Conv2d, conv))
    y = y.contiguous()
    table, count, shared = statistics(norm, y, ops.moments)
    source, weight, geometry = recipe if recompute and recipe else (None, None, None)
    values, compact, _, unpooled = ops.fire(
        y, neuron.coefficient_tensor(y), list(neuron.rule), table=table, count=count, shared=shared, pool=pool,
        before=None if before is None else _last(before.values).to(y.dtype),
        before_compact=None if before is None else before.compact,
        after=None if after is None else _last(after.values).to(y.dtype),
        source=source, weight=weight, geometry=geometry,
    )  # fmt: skip
    for observer in neuron._forward_hooks.values():
        spikes = unpooled if pool else compact if after is None else compact - after.compact
        observer(neuron, (), spikes.movedim(-1, 2))
    return Activation(values.movedim(-1, 2), compact)


def _convolve(x: Activation, conv: nn.Conv2d) -> tuple[Tensor, tuple[Tensor, Tensor, list[int]]]:
    """The output as `[T, B, H, W, C]`, and the arguments with which `ops.replay` gives it again."""
    values, weight, device = _last(x.values), conv.weight, x.values.device.type
    if torch.is_autocast_enabled(device) and weight.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(device)
        values, weight = values.to(dtype), weight.to(dtype)
    values = values.to(weight.dtype).contiguous()
    kept = values.detach() if x.compact is None else x.compact
    geometry = [*conv.stride, *cast(tuple[int, int], conv.padding)]
    if values.shape[3] + 2 * geometry[3] == weight.shape[3]:
        # The kernel fits once, so its stride means nothing. With one, oneDNN's bfloat16 weight gradient is garbage.
        geometry[1] = 1
    return Convolution.apply(values, kept, weight, geometry), (kept, weight.detach(), geometry)


def _last(x: Tensor) -> Tensor:
    return x.movedim(2, -1)
