"""BatchNorm's arithmetic in PyTorch. Tensors are `[T, groups · B, ..., C]`, and each group has its own statistics.

A table is `[groups, LINES, C]`: each channel's mean, variance, count of values, scale, bias and 1 / std. Its first
three lines describe a part of a batch, such as one rank's. Running statistics have an infinite count.
"""

from typing import Any

import torch
from torch import Tensor

from prednext_lightning.metrics.similarity import at_least_float32

LINES = 6


def moments(y: Tensor, groups: int) -> Tensor:
    """Parts `[1, groups, 3, C]`."""
    values = _by_group(at_least_float32(y), groups)
    variance, mean = torch.var_mean(values, dim=(0, 2), correction=0)
    return torch.stack([mean, variance, torch.full_like(mean, values.numel() // mean.numel())], 1)[None]


def tabulate(y: Tensor, groups: int, *arguments: Any) -> Tensor:
    """`merge` for a batch of one part."""
    return merge(moments(y, groups), *arguments)


def merge(
    parts: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, batches: Tensor | None, numbers: Tensor, cumulative: bool,
) -> Tensor:  # fmt: skip
    """The table of the joined `parts`. The running statistics, if given, take each group in turn.

    `numbers` is the momentum and eps. `batches` counts the groups, and `cumulative` statistics are their plain mean.
    """
    mean, variance, count = parts[0].unbind(1)
    if len(parts) > 1:
        # Summing squares instead would cancel when the mean is large.
        means, variances, counts = parts.unbind(2)
        shares = counts / (count := counts.sum(0))
        mean = (shares * means).sum(0)
        variance = (shares * (variances + (means - mean) ** 2)).sum(0)
    if running_mean is not None and running_var is not None and batches is not None:
        for group, unbiased in enumerate(variance * (count / (count - 1))):
            batches.add_(1)
            share = 1 / batches.to(mean.dtype) if cumulative else numbers[0]
            running_mean.add_((mean[group] - running_mean) * share)
            running_var.add_((unbiased - running_var) * share)
    return table_of(mean, variance, count, weight, bias, numbers[1]).to(numbers.dtype)


def table_of(
    mean: Tensor, variance: Tensor, count: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor | float
) -> Tensor:
    """From statistics `[groups, C]`."""
    inverse_std = (variance + eps).rsqrt()
    scale = inverse_std if weight is None else weight * inverse_std
    offset = torch.zeros_like(mean) if bias is None else bias.expand_as(mean)
    return torch.stack([mean, variance, count, scale, offset, inverse_std], 1)


def normalise(y: Tensor, table: Tensor) -> Tensor:
    """`(y - mean) · scale + bias`."""
    mean, _, _, scale, bias, _ = table[:, :, None].unbind(1)
    return torch.addcmul(bias, _by_group(y, len(table)) - mean, scale).to(y.dtype).reshape(y.shape)


def gradient_sums(g: Tensor, y: Tensor, table: Tensor) -> Tensor:
    """`[groups, 2, C]`, the gradients of the bias and of the weight: `Σ g` and `Σ g (y - mean) / std`."""
    g, centred = _by_group(g, len(table)), _by_group(y, len(table)) - table[:, :1]
    return torch.stack([g.sum((0, 2), dtype=table.dtype), (g * centred).sum((0, 2)) * table[:, -1]], 1)


def projection_terms(table: Tensor, sums: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`mean, scale, offset, tilt`, with which the gradient of `y` is `scale · (g - offset - tilt · (y - mean))`."""
    mean, _, _, scale, _, inverse_std = table.unbind(1)
    offset, tilt = (sums / table[:, 2:3]).unbind(1)
    return mean, scale, offset, tilt * inverse_std


def project(g: Tensor, y: Tensor, table: Tensor, sums: Tensor) -> Tensor:
    """The gradient of BatchNorm's input `y`, from that of its output and the `gradient_sums` of all ranks."""
    mean, scale, offset, tilt = (each[:, None] for each in projection_terms(table, sums))
    tilted = torch.addcmul(offset, tilt, _by_group(y, len(table)) - mean)
    return (scale * (_by_group(g, len(table)) - tilted)).to(y.dtype).reshape(y.shape)


def _by_group(y: Tensor, groups: int) -> Tensor:
    return y.reshape(len(y), groups, -1, y.shape[-1])
