"""BatchNorm, neuron, residual add and pooling as operators, whose back end the device picks.

Tensors and tables are those of `plain.py`. Collectives sit between the operators.
"""

import importlib
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.jit.memory import empty
from prednext_lightning.jit.operators import Operator, constant
from prednext_lightning.neurons.kernels import plain
from prednext_lightning.neurons.kernels.convolution import convolve
from prednext_lightning.neurons.recurrence import NO_STATES, Rule, States


@cache
def backend(device: torch.device) -> Any:
    """The kernels for `device`. They are imported late, since Numba and Triton are slow to load."""
    return importlib.import_module(f"prednext_lightning.neurons.kernels.{device.type}")


@partial(Operator, mutates=("running_mean", "running_var", "batches"))
def tabulate(
    y: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, batches: Tensor | None, numbers: Tensor, cumulative: bool,
) -> Tensor:  # fmt: skip
    """`plain.merge` of `plain.moments`."""
    parts = backend(y.device).moments(taken(y), groups)
    return merge.function(parts, weight, bias, running_mean, running_var, batches, numbers, cumulative)


@tabulate.registered.register_fake
def _(y: Tensor, groups: int, *rest: Any) -> Tensor:
    return rest[-2].new_empty(groups, plain.LINES, y.shape[-1])


@partial(Operator, mutates=("running_mean", "running_var", "batches"))
def merge(
    parts: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, batches: Tensor | None, numbers: Tensor, cumulative: bool,
) -> Tensor:  # fmt: skip
    """As `plain.merge`."""
    return backend(parts.device).merge(parts, weight, bias, running_mean, running_var, batches, numbers, cumulative)


@merge.registered.register_fake
def _(parts: Tensor, *rest: Any) -> Tensor:
    return rest[-2].new_empty(parts.shape[1], plain.LINES, parts.shape[-1])


@Operator
def normalise(y: Tensor, table: Tensor) -> Tensor:
    """As `plain.normalise`."""
    return backend(y.device).normalise(taken(y), table).to(y.dtype)


@normalise.registered.register_fake
def _(y: Tensor, table: Tensor) -> Tensor:
    return y.new_empty(y.shape)


@Operator
def gradient_sums(g: Tensor, y: Tensor, table: Tensor) -> Tensor:
    """As `plain.gradient_sums`."""
    return backend(y.device).gradient_sums(taken(g), taken(y), table)


@gradient_sums.registered.register_fake
def _(g: Tensor, y: Tensor, table: Tensor) -> Tensor:
    return table.new_empty(len(table), 2, y.shape[-1])


@Operator
def fire(
    y: Tensor,
    k: Tensor,
    rule: list[bool],
    table: Tensor | None,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    shared: bool,
    before: Tensor | None,
    before_compact: Tensor | None,
    after: Tensor | None,
    pool: bool,
    source: Tensor | None,
    weight: Tensor | None,
    geometry: list[int] | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`neuron(norm(y) + before) + after`, or its pooling. `fused.fire` describes the arguments, and differentiates it.

    Returns the values, the same as uint8 and, with `pool`, the windows' winners and the spikes before pooling.
    """
    return advance(y, k, Rule(*rule), table, before, after, pool)


def advance(
    y: Tensor, k: Tensor, rule: Rule, table: Tensor | None, before: Tensor | None, after: Tensor | None, pool: bool,
    states: States = NO_STATES,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """`fire` with no gradient, from any state."""
    # The kernels check no bounds.
    if any(each is not None and each.shape != y.shape for each in (before, after)):
        raise InputError(f"A shortcut must have the shape of the convolution's output, {list(y.shape)}.")
    kernels, values = backend(y.device), taken(y)
    out, compact, winners, spikes = (empty(y, *each) for each in _results(values, pool))
    arguments = values, table_or_identity(table, k, y), k, rule, taken(before), taken(after)
    if pool:
        kernels.forward(*arguments, None, spikes, states)
        kernels.pool(*(each.flatten(0, 1) for each in (spikes, out, compact, winners)))
    else:
        kernels.forward(*arguments, out, compact, states)
    return out.to(y.dtype), compact, winners, spikes


@fire.registered.register_fake
def _(y: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    *_, pool, _source, _weight, _geometry = rest
    return tuple(y.new_empty(shape, dtype=dtype) for shape, dtype in _results(y, pool))


@Operator
def fire_backward(
    grad: Tensor,
    y: Tensor,
    k: Tensor,
    rule: list[bool],
    table: Tensor | None,
    before: Tensor | None,
    winners: Tensor | None,
    learned: bool,
) -> tuple[Tensor, Tensor]:
    """The gradient of the neurons' input, and the sums of `cpu.backward`."""
    kernels, values, grad = backend(y.device), taken(y), taken(grad)
    g = empty(values, y.shape)
    if winners is not None:
        kernels.unpool(*(each.flatten(0, 1) for each in (grad, winners.contiguous(), g)))
        grad = g
    sums = kernels.backward(grad, values, table_or_identity(table, k, y), k, Rule(*rule), taken(before), learned, g)
    return g.to(y.dtype), sums


@fire_backward.registered.register_fake
def _(grad: Tensor, y: Tensor, k: Tensor, rule: list[bool], table: Tensor | None, *rest: Any) -> tuple[Tensor, Tensor]:
    return y.new_empty(y.shape), k.new_empty(1 if table is None else len(table), 6 if rest[-1] else 2, y.shape[-1])


@partial(Operator, mutates=("g",))
def project_(g: Tensor, y: Tensor, table: Tensor, sums: Tensor) -> None:
    """`plain.project`, in place of `g`."""
    values = taken(g)
    backend(y.device).project(values, taken(y), table, sums.contiguous())
    if values is not g:
        g.copy_(values)


def project(g: Tensor, y: Tensor, table: Tensor, sums: Tensor) -> Tensor:
    """As `plain.project`."""
    project_(g := g.clone(memory_format=torch.contiguous_format), y, table, sums)
    return g


@Operator
def replay(grad: Tensor, source: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    """`convolve` once more. It takes `grad` so that a compiler cannot move it to the forward pass and keep it."""
    return convolve(source, weight, geometry, grad.dtype)


@replay.registered.register_fake
def _(grad: Tensor, source: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    return convolve(source, weight, geometry, grad.dtype)


def state_dtype(y: Tensor) -> torch.dtype:
    """That of membranes, coefficients and statistics."""
    return y.dtype if y.itemsize >= 4 else torch.float32


def taken(x: Any) -> Any:
    """`x`, if there is one, as the kernels take it."""
    if x is None:
        return None
    return (x if backend(x.device).TAKES_HALF else x.to(state_dtype(x))).contiguous()


def table_or_identity(table: Tensor | None, k: Tensor, y: Tensor) -> Tensor:
    """With no table, one that changes nothing."""
    if table is not None:
        return table
    return constant((tuple((each,) * y.shape[-1] for each in (0, 1, torch.inf, 1, 0, 1)),), k.dtype, k.device)


def _results(y: Tensor, pool: bool) -> list[tuple[tuple[int, ...], torch.dtype]]:
    """The shapes and dtypes of what `fire` returns."""
    if not pool:
        return [(y.shape, y.dtype), (y.shape, torch.uint8), ((0,), torch.uint8), ((0,), torch.uint8)]
    pooled = (*y.shape[:2], (y.shape[2] + 1) // 2, (y.shape[3] + 1) // 2, y.shape[4])
    return [(pooled, y.dtype), (pooled, torch.uint8), (pooled, torch.uint8), (y.shape, torch.uint8)]
