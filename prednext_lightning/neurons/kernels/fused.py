"""The fused operation with its gradient. It keeps only its input, and its backward pass replays the membrane."""

from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from prednext_lightning.distributed import sum_across_ranks_
from prednext_lightning.jit.operators import is_recorded
from prednext_lightning.neurons.kernels import ops
from prednext_lightning.neurons.norm import Statistics
from prednext_lightning.neurons.recurrence import Rule

type Recipe = tuple[Tensor, Tensor, list[int]]


def fire(
    y: Tensor,
    k: Tensor,
    rule: Rule,
    statistics: Statistics | None = None,
    *,
    before: Tensor | None = None,
    before_compact: Tensor | None = None,
    after: Tensor | None = None,
    pool: bool = False,
    recipe: Recipe | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`ops.fire` on `[T, ..., C]`, with the neuron's `k` and `rule`.

    `before_compact` is kept in place of `before`, which it must equal. Likewise `y` is not kept if the source, weight
    and geometry of a `recipe` give it again.
    """
    norm, source = statistics or (None, None, None, False), recipe or (None, None, None)
    arguments: Any = y, k, list(rule), *norm, before, before_compact, after, pool, *source
    if torch.is_grad_enabled() and not is_recorded():
        return _Fire.apply(*arguments)
    return ops.fire(*arguments)


def fire_alone(x: Tensor, k: Tensor, rule: Rule) -> Tensor:
    """The spikes of `x`, `[T, ...]`, with nothing fused to the neuron."""
    if x.ndim > 3 and not x.is_contiguous() and x.movedim(2, -1).is_contiguous():
        return fire_alone(x.movedim(2, -1), k, rule).movedim(-1, 2)
    return fire(x.reshape(len(x), -1, 1), k, rule)[0].view(x.shape)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    y, k, ctx.rule, table, _, _, ctx.shared, before, compact, _, pool, source, weight, ctx.geometry = inputs
    ctx.set_materialize_grads(False)
    y, before = y if source is None else None, before if compact is None else compact
    ctx.save_for_backward(y, k, table, before, output[2] if pool else None, source, weight)


def _differentiate(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * len(ctx.needs_input_grad)
    y, k, table, before, winners, source, weight = ctx.saved_tensors
    if source is not None:
        y = ops.replay(grad, source, weight, ctx.geometry)
    learned, grad_before = ctx.needs_input_grad[1], None

    def of_all_ranks(sums: Tensor) -> Tensor:
        return sum_across_ranks_(sums[:, :2].contiguous()) if ctx.shared else sums[:, :2]

    def through_neuron(group: int, clips: slice) -> tuple[Tensor, Tensor]:
        own = table[group, None]
        return ops.fire_backward(grad[:, clips], y[:, clips], k, ctx.rule, own, None, winners[:, clips], learned)

    if source is not None and winners is not None and table is not None and before is None:
        # With nothing else kept, the stem's y beside its gradient would be the peak of the step. So take the sums
        # first, and then overwrite the replayed y with the gradient, an eighth of the batch at a time.
        pieces = _eighths(y.shape[1], len(table))
        sums = torch.cat(
            [reduce(Tensor.add, (through_neuron(group, each)[1] for each in own)) for group, own in enumerate(pieces)]
        )
        own_sums, totals = sums.sum(0), of_all_ranks(sums)
        for group, own in enumerate(pieces):
            for clips in own:
                g = through_neuron(group, clips)[0]
                ops.project_(g, y[:, clips], table[group, None], totals[group, None])
                y[:, clips] = g
        g = y
    else:
        before = None if before is None else before.to(y.dtype)
        g, sums = ops.fire_backward(grad, y, k, ctx.rule, table, before, winners, learned)
        own_sums, grad_before = sums.sum(0), None if before is None else g.clone()
        if table is not None:
            ops.project_(g, y, table, of_all_ranks(sums))
    # The parameters take this rank's sums alone, because DDP joins them later.
    grad_k = F.pad(own_sums[2:].sum(1), (0, len(k) - 4)) if learned else None
    grads = g, grad_k, None, None, own_sums[1], own_sums[0], None, grad_before, None, grad, None, None, None, None
    return tuple(each if wanted else None for each, wanted in zip(grads, ctx.needs_input_grad, strict=True))


def _eighths(clips: int, groups: int) -> list[list[slice]]:
    """Each group's pieces of the batch."""
    size, length = -(-clips // 8), clips // groups
    return [
        [slice(start, min(start + size, first + length)) for start in range(first, first + length, size)]
        for first in range(0, clips, length)
    ]


class _Fire(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        _keep(ctx, inputs, output := ops.fire(*inputs))
        return output

    backward = staticmethod(_differentiate)


ops.fire.registered.register_autograd(_differentiate, setup_context=_keep)
