"""Counts a network's synaptic operations. A level or a SEW sum of n spikes costs n accumulates at each synapse."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from prednext_lightning.neurons.base import MOST_LEVELS
from prednext_lightning.neurons.norm import evaluating

_aten = torch.ops.aten
# The arguments of each operator that may hold spikes.
_OPERANDS = {
    _aten.convolution.default: (0,),
    _aten.mm.default: (0, 1),
    _aten.bmm.default: (0, 1),
    _aten.addmm.default: (1, 2),
    _aten.baddbmm.default: (1, 2),
}
# A SEW ResNet-34 sums up to seven layers. Larger whole numbers, such as raw pixels, are taken for real values.
_MOST_SPIKES = 7 * MOST_LEVELS


class Operations(NamedTuple):
    """The work of a layer: additions driven by spikes, and products with real values."""

    accumulates: int
    multiply_accumulates: int


def count_operations(network: nn.Module, x: Tensor) -> dict[str, Operations]:
    """The operations of one evaluation of `network` on `x`, by module name. The name "" holds the total.

    Convolutions, Linear layers and matrix products count. A module's count includes its submodules'.
    """
    return {name: Operations(*own[:2]) for name, own in count_with_dense(network, x).items()}


def count_with_dense(network: nn.Module, x: Tensor) -> dict[str, tuple[int, ...]]:
    """As `count_operations`, with a third count: the products that real values would need in place of the spikes."""
    from spikingjelly.activation_based import op_counter

    accumulates, products, dense = op_counter.SynOpCounter(), op_counter.MACCounter(), op_counter.MACCounter()
    dense.rules = {op: partial(_dense_products, op) for op in _OPERANDS}
    accumulates.rules = {op: partial(_accumulates, op, accumulates.rules[op]) for op in _OPERANDS}
    products.rules = {op: partial(_products, op, products.rules[op]) for op in _OPERANDS}
    with evaluating(network), ExitStack() as stack:
        for module in network.modules():
            # A hook makes the fused operation call each module, so that the counts find their names.
            stack.enter_context(module.register_forward_pre_hook(lambda *_: None))
        # Under inference mode, Linear would reach the counters whole and go uncounted.
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            op_counter.DispatchCounterMode([accumulates, products, dense]),
        ):
            network(x)
    counts = accumulates.get_counts(), products.get_counts(), dense.get_counts()
    scopes = [scope for scope in counts[0] if scope != "Global"]
    return {scope.partition(".")[2]: tuple(sum(each[scope].values()) for each in counts) for scope in sorted(scopes)}


def _accumulates(op: Any, rule: Callable[..., int], args: tuple[Any, ...], kwargs: dict[str, Any], out: Tensor) -> int:
    """SpikingJelly's `rule` knows only binary spikes, so it gets a sum one level at a time."""
    index = _summed_operand(op, args)
    if index is None:
        return rule(args, kwargs, out)
    levels = ((args[index] > level).to(out.dtype) for level in range(int(args[index].max())))
    return sum(rule((*args[:index], level, *args[index + 1 :]), kwargs, out) for level in levels)


def _products(op: Any, rule: Callable[..., int], args: tuple[Any, ...], kwargs: dict[str, Any], out: Tensor) -> int:
    return rule(args, kwargs, out) if _summed_operand(op, args) is None else 0


def _dense_products(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], out: Tensor) -> int:
    is_convolution = op is _aten.convolution.default
    return out.numel() * (args[1].shape[1:].numel() if is_convolution else args[_OPERANDS[op][0]].shape[-1])


def _summed_operand(op: Any, args: tuple[Any, ...]) -> int | None:
    """Which argument holds sums of spikes, unless another holds plain spikes."""
    most = {i: args[i].max() for i in _OPERANDS[op] if args[i].min() >= 0 and torch.equal(args[i], args[i].round())}
    index = min(most, key=most.__getitem__, default=None)
    return index if index is not None and 1 < most[index] <= _MOST_SPIKES else None
