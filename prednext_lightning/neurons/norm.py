"""BatchNorm that is synchronised across ranks by default, and the statistics that it shares with the fused path."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from prednext_lightning import distributed
from prednext_lightning.errors import InputError
from prednext_lightning.jit.choice import why_no_kernels
from prednext_lightning.jit.operators import constant
from prednext_lightning.jit.trust import why_untrusted
from prednext_lightning.neurons.kernels import ops, plain


class Statistics(NamedTuple):
    """What normalises one batch."""

    table: Tensor  # see `plain.py`; it carries no gradient
    weight: Tensor | None
    bias: Tensor | None
    shared: bool  # whether other ranks took part


class BatchNorm(_BatchNorm):
    """BatchNorm over `[N, C]` or `[N, C, ...]`, with the arguments of `torch.nn.BatchNorm1d`.

    In training it normalises by the joined batch of all ranks, on any back end, with one all-reduce forward and one
    backward.
    """

    batches: tuple[int, int] | None = None  # while several run side by side: how many, and the length of each

    def _check_input_dim(self, x: Tensor) -> None:
        if x.ndim < 2 or x.shape[1] != self.num_features:
            raise InputError(f"BatchNorm takes [N, {self.num_features}, ...], not {list(x.shape)}.")

    def forward(self, x: Tensor) -> Tensor:
        if not (_uses_batch(self) and (self.batches or _is_shared(self))):
            return super().forward(x)
        self._check_input_dim(x)
        y = x.movedim(1, -1).unflatten(0, (-1, self.batches[0] * self.batches[1] if self.batches else len(x)))
        # On the CPU, the kernels would not repay their compilation.
        fused = x.is_cuda and not (why_no_kernels(x.device) or why_untrusted("neurons.checks:norm", x.device, x.dtype))
        return Normalise.apply(y, *statistics(self, y, ops if fused else plain), fused).flatten(0, 1).movedim(-1, 1)


@contextmanager
def frozen_statistics(module: nn.Module) -> Iterator[None]:
    """Within it, BatchNorm layers in training still use each batch's statistics, but leave their running ones."""
    layers = [layer for layer in module.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]
    for layer in layers:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.track_running_stats = True


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Within it, `module` is in evaluation mode. Afterwards each part is in the mode that it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


def statistics(norm: Any, y: Tensor, kernels: Any) -> Statistics:
    """The statistics with which `norm` normalises `y`, `[T, B, ..., C]`. It updates the running ones.

    `kernels` is the module `ops` or `plain`.
    """
    if y.shape[-1] != norm.num_features:
        raise InputError(f"A BatchNorm of {norm.num_features} channels follows a convolution of {y.shape[-1]}.")
    weight, bias, shared, dtype = norm.weight, norm.bias, _is_shared(norm), ops.state_dtype(y)
    with torch.no_grad():
        if not _uses_batch(norm):
            mean, variance = norm.running_mean.to(dtype)[None], norm.running_var.to(dtype)[None]
            table = plain.table_of(mean, variance, torch.full_like(mean, torch.inf), weight, bias, norm.eps)
            return Statistics(table.to(dtype), weight, bias, False)
        groups = norm.batches[0] if isinstance(norm, BatchNorm) and norm.batches else 1
        if y.numel() < 2 * groups * y.shape[-1] and not shared:
            raise InputError("BatchNorm needs more than one value per channel in training. Use a larger batch.")
        running: Any = None, None, None
        if norm.training and norm.track_running_stats:
            running = norm.running_mean, norm.running_var, norm.num_batches_tracked
            if not torch.compiler.is_compiling():
                # As in torch's own BatchNorm, whose earlier call may have saved them, autograd must not see the update.
                running = [each.data for each in running]
        settings = constant((norm.momentum or 0.0, norm.eps), dtype, y.device), norm.momentum is None
        if not shared:
            return Statistics(kernels.tabulate(y, groups, weight, bias, *running, *settings), weight, bias, False)
        own = kernels.tabulate(y, groups, None, None, None, None, None, *settings)[:, :3]
        return Statistics(kernels.merge(_of_each_rank(own), weight, bias, *running, *settings), weight, bias, True)


def _uses_batch(norm: _BatchNorm) -> bool:
    return norm.training or norm.running_mean is None


def _is_shared(norm: _BatchNorm) -> bool:
    return norm.training and distributed.world_size() > 1


def _of_each_rank(part: Tensor) -> Tensor:
    """Each rank fills its own row, so the sum is a gather."""
    rank = distributed.rank()
    return distributed.sum_across_ranks_(
        nn.functional.pad(part[None], [0, 0] * part.ndim + [rank, distributed.world_size() - 1 - rank])
    )


class Normalise(torch.autograd.Function):
    """BatchNorm of `y` by its `Statistics`, in the kernels if it is `fused`."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, table: Tensor, weight: Any, bias: Any, shared: bool, fused: bool) -> Tensor:
        ctx.save_for_backward(y, table)
        ctx.shared, ctx.fused = shared, fused
        kernels: Any = ops if fused else plain
        return kernels.normalise(y, table).detach()  # as a view, it could not be changed in place

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        y, table = ctx.saved_tensors
        kernels: Any = ops if ctx.fused else plain
        sums = kernels.gradient_sums(grad, y, table)
        # The parameters take this rank's sums alone, because DDP joins them later.
        grad_bias, grad_weight = sums.sum(0)
        grad = kernels.project(grad, y, table, distributed.sum_across_ranks_(sums) if ctx.shared else sums)
        wanted = ctx.needs_input_grad
        return grad, None, grad_weight if wanted[2] else None, grad_bias if wanted[3] else None, None, None
