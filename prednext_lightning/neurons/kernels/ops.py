"""BatchNorm, neuron, residual add and pooling as operators that `torch.compile` and `opcheck` accept.

Tensors are `[T, ..., C]`. The operator keeps only its input, and its backward pass replays the membrane. Running
statistics and collectives sit between the operators, which are functional but for `project_`.
"""

import importlib
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from prednext_lightning.errors import InputError
from prednext_lightning.neurons.kernels.convolution import convolve
from prednext_lightning.neurons.norm import norm_gradients
from prednext_lightning.neurons.recurrence import Rule


@cache
def backend(device: torch.device) -> Any:
    """The kernels for `device`. They are imported late, since Numba and Triton are slow to load."""
    return importlib.import_module(f"prednext_lightning.neurons.kernels.{device.type}")


@torch.library.custom_op("prednext::moments", mutates_args=())
def moments(y: Tensor) -> Tensor:
    """Each channel's mean and biased variance, `[2, C]`."""
    rows = _taken(y).view(-1, y.shape[-1])
    first, second = backend(y.device).shifted_sums(rows) / len(rows)
    return torch.stack([rows[0] + first, (second - first**2).clamp(min=0)]).to(_state_dtype(y))


@moments.register_fake
def _(y: Tensor) -> Tensor:
    return y.new_empty(2, y.shape[-1], dtype=_state_dtype(y))


@torch.library.custom_op("prednext::fire", mutates_args=())
def fire(
    y: Tensor,
    k: Tensor,
    rule: list[bool],
    table: Tensor | None = None,
    count: Tensor | None = None,
    shared: bool = False,
    before: Tensor | None = None,
    before_compact: Tensor | None = None,
    after: Tensor | None = None,
    pool: bool = False,
    source: Tensor | None = None,
    weight: Tensor | None = None,
    geometry: list[int] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`neuron(norm(y) + before) + after`, or its pooling.

    `k` and `rule` are the neuron's, and `table`, `count` and `shared` the `Statistics`. `before_compact` is kept in
    place of `before`, which it must equal. Likewise `y` is not kept if it is `convolve(source, weight, geometry)`.

    Returns the values, the same as uint8 and, with `pool`, the windows' winners and the spikes before pooling.
    """
    # The kernels check no bounds.
    if any(each is not None and each.shape != y.shape for each in (before, after)):
        raise InputError(f"A shortcut must have the shape of the convolution's output, {list(y.shape)}.")
    if table is not None and table.shape[1] != y.shape[-1]:
        raise InputError(f"A BatchNorm of {table.shape[1]} channels follows a convolution of {y.shape[-1]}.")
    kernels, taken = backend(y.device), _taken(y)
    out, compact, winners, spikes = (y.new_empty(shape, dtype=dtype) for shape, dtype in _results(taken, pool))
    arguments = taken, _affine(table, taken), k, Rule(*rule), _taken(before), _taken(after)
    if pool:
        kernels.forward(*arguments, None, spikes)
        kernels.pool(*(each.flatten(0, 1) for each in (spikes, out, compact, winners)))
    else:
        kernels.forward(*arguments, out, compact)
    return out.to(y.dtype), compact, winners, spikes


# The dispatcher leaves out the last ones where they have their defaults.
_FIRE_ARGUMENTS = [each.name for each in torch.ops.prednext.fire.default._schema.arguments]


@fire.register_fake
def _(y: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    pool = dict(zip(_FIRE_ARGUMENTS[1:], arguments, strict=False)).get("pool", False)
    return tuple(y.new_empty(shape, dtype=dtype) for shape, dtype in _results(y, pool))


@torch.library.custom_op("prednext::fire_backward", mutates_args=())
def fire_backward(
    grad: Tensor,
    y: Tensor,
    k: Tensor,
    rule: list[bool],
    table: Tensor | None,
    before: Tensor | None,
    winners: Tensor | None,
    learned: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient `g` of the neurons' input, each channel's `[Σ g, Σ g (y - mean)]`, and the gradient of `k`."""
    kernels, taken, grad = backend(y.device), _taken(y), _taken(grad)
    g = taken.new_empty(y.shape)
    if winners is not None:
        kernels.unpool(*(each.flatten(0, 1) for each in (grad, winners.contiguous(), g)))
        grad = g
    sums, grad_k = kernels.backward(grad, taken, _affine(table, taken), k, Rule(*rule), _taken(before), learned, g)
    return g.to(y.dtype), sums.to(k.dtype, copy=True), F.pad(grad_k, (0, len(k) - len(grad_k))).to(k.dtype)


@fire_backward.register_fake
def _(grad: Tensor, y: Tensor, k: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    return y.new_empty(y.shape), k.new_empty(2, y.shape[-1]), torch.empty_like(k)


@torch.library.custom_op("prednext::project_", mutates_args=["g"])
def project_(g: Tensor, y: Tensor, terms: Tensor) -> None:
    """Turn the gradient of BatchNorm's output into that of its input `y`, with the terms of `norm_gradients`."""
    taken = _taken(g)
    backend(y.device).project(taken, _taken(y), terms.contiguous())
    if taken is not g:
        g.copy_(taken)


@torch.library.custom_op("prednext::replay", mutates_args=())
def replay(grad: Tensor, source: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    """`convolve` once more. It takes `grad` so that a compiler cannot move it to the forward pass and keep it."""
    return convolve(source, weight, geometry)


@replay.register_fake
def _(grad: Tensor, source: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    return convolve(source, weight, geometry)


def fire_alone(x: Tensor, k: Tensor, rule: Rule) -> Tensor:
    """The spikes of `x`, `[T, ...]`, with nothing fused to the neuron."""
    if x.ndim > 3 and not x.is_contiguous() and x.movedim(2, -1).is_contiguous():
        return fire_alone(x.movedim(2, -1), k, rule).movedim(-1, 2)
    y = x.reshape(len(x), -1, 1)
    if is_plain_inference():
        # A spiking actor's layers are so small that the dispatcher would take longer than they do.
        y = _taken(y)
        out = torch.empty_like(y)
        backend(y.device).forward(
            y, _affine(None, y), k, rule, None, None, out, y.new_empty(y.shape, dtype=torch.uint8)
        )
        return out.to(x.dtype).view(x.shape)
    return fire(y, k, list(rule))[0].view(x.shape)


def is_plain_inference() -> bool:
    """Whether no gradient is wanted, and nothing records the operators that run."""
    return not (
        torch.compiler.is_compiling()
        or torch.is_grad_enabled()
        or torch.jit.is_tracing()
        or is_in_torch_dispatch_mode()
    )


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    y, k, ctx.rule, table, count, ctx.shared, before, compact, after, pool, source, weight, ctx.geometry = inputs
    ctx.has_after = after is not None
    ctx.set_materialize_grads(False)
    y, before = y if source is None else None, before if compact is None else compact
    ctx.save_for_backward(y, k, table, count, before, output[2] if pool else None, source, weight)


def _differentiate(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    y, k, table, count, before, winners, source, weight = ctx.saved_tensors
    if source is not None:
        y = replay(grad, source, weight, ctx.geometry)
    if before is not None:
        before = before.to(y.dtype)
    grad_before, grad_table, grad_after = None, None, grad if ctx.has_after else None

    def through_neuron(clips: slice) -> tuple[Tensor, Tensor, Tensor]:
        optional = (None if each is None else each[:, clips] for each in (before, winners))
        return fire_backward(grad[:, clips], y[:, clips], k, ctx.rule, table, *optional, ctx.needs_input_grad[1])

    if source is not None and winners is not None and table is not None and before is None:
        # With nothing else kept, the stem's y beside its gradient would be the peak of the step. So take the sums
        # first, and then overwrite the replayed y with the gradient, an eighth of the batch at a time.
        size = -(-y.shape[1] // 8)
        eighths = [slice(start, start + size) for start in range(0, y.shape[1], size)]
        sums, grad_k = (
            torch.stack(each).sum(0) for each in zip(*(through_neuron(e)[1:] for e in eighths), strict=True)
        )
        grad_table, terms = norm_gradients(sums, table, count, ctx.shared)
        for clips in eighths:
            g = through_neuron(clips)[0]
            project_(g, y[:, clips], terms)
            y[:, clips] = g
        g = y
    else:
        g, sums, grad_k = through_neuron(slice(None))
        if before is not None:
            grad_before = g.clone()
        if table is not None:
            grad_table, terms = norm_gradients(sums, table, count, ctx.shared)
            project_(g, y, terms)
    grads = {"y": g, "k": grad_k, "table": grad_table, "before": grad_before, "after": grad_after}
    return tuple(map(grads.get, _FIRE_ARGUMENTS[: len(ctx.needs_input_grad)]))


fire.register_autograd(_differentiate, setup_context=_keep)


def _state_dtype(y: Tensor) -> torch.dtype:
    return torch.promote_types(y.dtype, torch.float32)


def _taken(x: Any) -> Any:
    """`x`, if there is one, as the kernels take it."""
    if x is None:
        return None
    return (x if backend(x.device).TAKES_HALF else x.to(_state_dtype(x))).contiguous()


def _affine(table: Tensor | None, y: Tensor) -> Tensor:
    """Each channel's mean, scale and bias."""
    if table is None:
        return _identity(y.shape[-1], _state_dtype(y), y.device)
    mean, inverse_std, weight, bias = table
    return torch.stack([mean, weight * inverse_std, bias])


@cache
def _identity(channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor([[0], [1], [0]], dtype=dtype, device=device).repeat(1, channels)


def _results(y: Tensor, pool: bool) -> list[tuple[tuple[int, ...], torch.dtype]]:
    """The shapes and dtypes of what `fire` returns."""
    if not pool:
        return [(y.shape, y.dtype), (y.shape, torch.uint8), ((0,), torch.uint8), ((0,), torch.uint8)]
    pooled = (*y.shape[:2], (y.shape[2] + 1) // 2, (y.shape[3] + 1) // 2, y.shape[4])
    return [(pooled, y.dtype), (pooled, torch.uint8), (pooled, torch.uint8), (y.shape, torch.uint8)]
