"""Convolution, BatchNorm, neuron and what follows them as one function, fused wherever that gives the same result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.jit.choice import why_no_kernels
from prednext_lightning.neurons import streaming
from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.foreign import fire
from prednext_lightning.neurons.kernels import fused, ops
from prednext_lightning.neurons.kernels.convolution import Convolution
from prednext_lightning.neurons.kernels.prepared import prepared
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
    y, recipe = _convolve(x, conv)
    if isinstance(neuron, Neuron) and (k := _coefficients_to_fuse(norm, neuron, y)) is not None:
        # Only counts of spikes are sure to fit uint8.
        inside = after if after is not None and after.compact is not None and not pool else None
        out = _fused(y, norm, neuron, k, before=before, after=inside, pool=pool, recipe=recipe if recompute else None)
        return out if after is None or inside is not None else Activation(out.values + after.values)
    current = over_time(norm, y.movedim(-1, 2))
    if before is not None:
        current = current + before.values
    spikes = fire(neuron, current)
    if pool:
        spikes = F.max_pool2d(spikes.flatten(0, 1), 3, 2, 1).unflatten(0, spikes.shape[:2])
    return Activation(spikes if after is None else spikes + after.values)


def convolve(x: Activation, conv: Layer) -> Tensor:
    """`conv` at each time step. It keeps `x` as uint8 where it can."""
    return _convolve(x, conv)[0].movedim(-1, 2)


def over_time(module: Layer, x: Tensor) -> Tensor:
    """`module` on `[T, B, ...]`, with time folded into the batch."""
    return module(x.flatten(0, 1)).unflatten(0, x.shape[:2])


def is_hooked(module: nn.Module) -> bool:
    """Whether a hook waits for a call of `module`, which the fused operation would skip."""
    others = module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(others) or not all(isinstance(hook, SpikeObserver) for hook in module._forward_hooks.values())


def _coefficients_to_fuse(norm: nn.Module, neuron: Neuron, y: Tensor) -> Tensor | None:
    # Lightning's `sync_batchnorm=True` swaps in SyncBatchNorm, which over all ranks means the same as ours.
    known = type(norm) is BatchNorm or (type(norm) is nn.SyncBatchNorm and norm.process_group is None)
    if known and not is_hooked(norm) and not is_hooked(neuron):
        return neuron.kernel_coefficients(y.device, y.dtype, "layer")
    return None


def _is_plain(conv: Layer) -> bool:
    return (
        type(conv) is nn.Conv2d
        and conv.bias is None
        and (conv.groups, conv.dilation, conv.padding_mode) == (1, (1, 1), "zeros")
        and not isinstance(conv.padding, str)
        and not is_hooked(conv)
    )


def _fused(
    y: Tensor, norm: nn.Module, neuron: Neuron, k: Tensor, *, before: Activation | None, after: Activation | None,
    pool: bool, recipe: fused.Recipe | None,
) -> Activation:  # fmt: skip
    y = y.contiguous()
    early, late = (None if each is None else _last(each.values).to(y.dtype) for each in (before, after))
    if carry := streaming.current():
        table = carry.once(norm, (y.device, y.dtype), lambda: statistics(norm, y, ops).table)
        states = neuron.carried(carry, y)
        values, compact, _, unpooled = ops.advance(y, k, neuron.rule, table, early, late, pool, states)
    else:
        values, compact, _, unpooled = fused.fire(
            y, k, neuron.rule, statistics(norm, y, ops), pool=pool, recipe=recipe, before=early,
            before_compact=None if before is None else before.compact, after=late,
        )  # fmt: skip
    for observer in neuron._forward_hooks.values():
        spikes = unpooled if pool else compact if after is None or after.compact is None else compact - after.compact
        observer(neuron, (), spikes.movedim(-1, 2))
    return Activation(values.movedim(-1, 2), compact)


def _convolve(x: Activation, conv: Any) -> tuple[Tensor, fused.Recipe | None]:
    """The output as `[T, B, H, W, C]` and, where there is one, what gives it again."""
    carry = streaming.current()
    if not _is_plain(conv) or (carry and carry.plain) or (x.compact is None and why_no_kernels(x.values.device)):
        return _last(over_time(conv, x.values)), None
    if x.values.stride(0) == 0 and len(x.values) > 1 and not x.values.requires_grad:
        # One image at every time step, as `expand` gives it.
        once, _ = _convolve(Activation(x.values[:1]), conv)
        return once.expand(len(x.values), *once.shape[1:]), None
    weight, device = conv.weight, x.values.device.type
    autocasts = torch.is_autocast_enabled(device) and weight.dtype != torch.float64
    values = _last(x.values).to(torch.get_autocast_dtype(device) if autocasts else weight.dtype).contiguous()
    kept = values.detach() if x.compact is None else x.compact
    geometry = [*conv.stride, *conv.padding]
    if values.shape[3] + 2 * geometry[3] == weight.shape[3]:
        # The kernel fits once, so its stride means nothing. With one, oneDNN's bfloat16 weight gradient is garbage.
        geometry[1] = 1
    if carry:
        return carry.once(conv, (values.shape, values.dtype, device), lambda: prepared(values, weight, geometry))(
            values
        ), None
    return Convolution.apply(values, kept, weight, geometry), (kept, weight.detach(), geometry)


def _last(x: Tensor) -> Tensor:
    return x.movedim(2, -1)
