"""BatchNorm that is synchronised across ranks by default, and the statistics that it shares with the fused path."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from prednext_lightning import distributed
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32


class Statistics(NamedTuple):
    """What normalises one batch."""

    table: Tensor  # [4, C]: mean, 1 / std, weight and bias. Only the last two rows carry gradient.
    total: Tensor | None  # the count of values per channel on all ranks; None if the statistics are the running ones
    shared: bool  # whether other ranks took part


class BatchNorm(_BatchNorm):
    """BatchNorm over `[N, C]` or `[N, C, ...]`, with the arguments of `torch.nn.BatchNorm1d`.

    In training it normalises by the joined batch of all ranks, on any back end, with one all-reduce forward and one
    backward.
    """

    def _check_input_dim(self, x: Tensor) -> None:
        if x.ndim < 2 or x.shape[1] != self.num_features:
            raise InputError(f"BatchNorm takes [N, {self.num_features}, ...], not {list(x.shape)}.")

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and distributed.world_size() > 1):
            return super().forward(x)
        self._check_input_dim(x)
        channels_last = x.movedim(1, -1)
        table, count, _ = statistics(self, channels_last, _moments)
        return _SharedNorm.apply(channels_last, table, count).movedim(-1, 1)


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


def statistics(norm: _BatchNorm, x: Tensor, moments: Callable[[Tensor], Tensor]) -> Statistics:
    """The statistics with which `norm` normalises `x`, `[..., C]`. This updates its running ones.

    `moments` gives the mean and the biased variance of each channel as `[2, C]`.
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    shared = norm.training and distributed.world_size() > 1
    if norm.training or norm.running_mean is None or norm.running_var is None:
        values = x.numel() // x.shape[-1]
        if values < 2 and not shared:
            raise InputError("BatchNorm needs more than one value per channel in training. Use a larger batch.")
        mean, variance = moments(x.detach())
        count = torch.full((), values, dtype=dtype, device=x.device)
        if shared:
            mean, variance, count = _join_ranks(mean, variance, count)
        if norm.training and norm.track_running_stats:
            _track(norm, mean, variance * (count / (count - 1)))
    else:
        mean, variance, count = norm.running_mean.to(dtype), norm.running_var.to(dtype), None
    weight = torch.ones_like(mean) if norm.weight is None else norm.weight.to(dtype)
    bias = torch.zeros_like(mean) if norm.bias is None else norm.bias.to(dtype)
    return Statistics(torch.stack([mean, (variance + norm.eps).rsqrt(), weight, bias]), count, shared)


def norm_gradients(sums: Tensor, table: Tensor, count: Tensor | None, shared: bool) -> tuple[Tensor, Tensor]:
    """From each channel's `[Σ g, Σ g (x - mean)]`: the gradient of `table`, and the terms of that of `x`.

    With `mean, scale, offset, tilt = terms`, the gradient of `x` is `scale · (g - offset - tilt · (x - mean))`.
    """
    mean, inverse_std, weight, _ = table
    zero = torch.zeros_like(mean)
    # The weight and the bias take this rank's sums alone, because DDP joins them later.
    grad_table = torch.stack([zero, zero, sums[1] * inverse_std, sums[0]])
    if count is None:
        return grad_table, torch.stack([mean, weight * inverse_std, zero, zero])
    means = (distributed.sum_across_ranks(sums) if shared else sums) / count
    return grad_table, torch.stack([mean, weight * inverse_std, means[0], means[1] * inverse_std**2])


def _moments(x: Tensor) -> Tensor:
    x = at_least_float32(x)
    variance, mean = torch.var_mean(x, dim=tuple(range(x.ndim - 1)), correction=0)
    return torch.stack([mean, variance])


def _join_ranks(mean: Tensor, variance: Tensor, count: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # Each rank fills its own row, so the sum is a gather. Summing squares instead would cancel when the mean is large.
    rows = mean.new_zeros(distributed.world_size(), 3, len(mean))
    rows[distributed.rank()] = torch.stack([mean, variance, count.expand_as(mean)])
    means, variances, counts = distributed.sum_across_ranks(rows).unbind(1)
    total = counts[:, 0].sum()
    shares = counts / total
    mean = (shares * means).sum(0)
    return mean, (shares * (variances + (means - mean) ** 2)).sum(0), total


def _track(norm: Any, mean: Tensor, variance: Tensor) -> None:
    norm.num_batches_tracked.add_(1)
    momentum = 1 / norm.num_batches_tracked.to(mean.dtype) if norm.momentum is None else norm.momentum
    for running, value in ((norm.running_mean, mean), (norm.running_var, variance)):
        running.add_((value - running) * momentum)


class _SharedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, table: Tensor, count: Tensor) -> Tensor:
        ctx.save_for_backward(x, table, count)
        mean, inverse_std, weight, bias = table
        return torch.addcmul(bias, x - mean, weight * inverse_std).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, table, count = ctx.saved_tensors
        centred, rows = x - table[0], tuple(range(x.ndim - 1))
        sums = torch.stack([grad.sum(rows, dtype=table.dtype), (grad * centred).sum(rows)])
        grad_table, (_, scale, offset, tilt) = norm_gradients(sums, table, count, shared=True)
        return (scale * (grad - offset - tilt * centred)).to(x.dtype), grad_table, None
