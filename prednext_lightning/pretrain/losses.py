"""The objectives' losses as plain functions. Each computes in float32 or wider, under autocast too.

A loss that compares videos with one another takes the whole batch: gather the ranks' shares first.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from prednext_lightning.metrics.similarity import at_least_float32, unit


def _full_precision[**P](loss: Callable[P, Tensor]) -> Callable[P, Tensor]:
    def widen(value: Any) -> Any:
        return at_least_float32(value) if isinstance(value, Tensor) else value

    @functools.wraps(loss)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        first: Any = (*args, *kwargs.values())[0]
        with torch.autocast(first.device.type, enabled=False):
            return loss(*map(widen, args), **{name: widen(value) for name, value in kwargs.items()})

    return wrapped


@_full_precision
def negative_cosine(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean of `-cos(prediction, target)` over all leading axes. No gradient reaches the target."""
    return -(unit(prediction) * unit(target.detach())).sum(dim=-1).mean()


@_full_precision
def nt_xent(z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
    """SimCLR's loss on `[N, d]` each: every embedding must pick its other view out of the other `2N - 1`."""
    z = unit(torch.cat([z1, z2]))
    logits = (z @ z.T / temperature).fill_diagonal_(-torch.inf)
    return F.cross_entropy(logits, torch.arange(len(z), device=z.device).roll(len(z1)))


@_full_precision
def info_nce(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """MoCo's loss: each query `[N, d]` must pick its own key out of it and the unit-length `negatives` `[K, d]`."""
    queries = unit(queries)
    positive = (queries * unit(keys.detach())).sum(dim=1, keepdim=True)
    logits = torch.cat([positive, queries @ negatives.T], dim=1) / temperature
    return -logits.log_softmax(dim=1)[:, 0].mean()


@_full_precision
def redundancy(z1: Tensor, z2: Tensor, off_diagonal_weight: float) -> Tensor:
    """Barlow Twins' loss on `[N, d]` each: `Σ (1 - C_ii)² + λ Σ C_ij²`, with `C` the views' cross-correlation."""
    z1, z2 = (F.batch_norm(z, None, None, training=True) for z in (z1, z2))
    correlation = z1.T @ z2 / len(z1)
    diagonal = correlation.diagonal()
    return (1 - diagonal).square().sum() + off_diagonal_weight * (correlation - diagonal.diag()).square().sum()
