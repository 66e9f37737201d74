"""Cosine geometry that stays finite in half precision and for silent features."""

import torch
from torch import Tensor


def at_least_float32(x: Tensor) -> Tensor:
    """Half precision widened to float32. Float64 stays."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def unit(x: Tensor) -> Tensor:
    """`x` scaled to length 1 along its last axis.

    A zero vector stays zero and gets no gradient. Dividing by an epsilon would give it one that overflows float16.
    """
    x = at_least_float32(x)
    length = x.norm(dim=-1, keepdim=True)
    return x / length.masked_fill(length == 0, torch.inf)


def consistency_error(features: Tensor) -> Tensor:
    """Each clip's mean of `1 - cos(f[t], f[s])` over all pairs of different steps: `[T, B, D]` to `[B]`.

    A silent step has cosine 0 with every other. A clip of one step has no pair, and no error.
    """
    steps = len(features)
    directions = unit(features)
    # The square of the sum holds every pair's cosine, so no T×T matrix is needed.
    cosines = directions.sum(dim=0).square().sum(dim=-1) - directions.square().sum(dim=(0, -1))
    pairs = steps * (steps - 1)
    return (pairs - cosines) / max(pairs, 1)
