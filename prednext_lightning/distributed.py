"""Gathers and sums across ranks. On one process each returns its input.

DDP averages the ranks' gradients, so the backward pass of each collective sums them: together that is the
gradient of the mean of the ranks' losses.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    """The number of ranks."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """This process's rank."""
    return dist.get_rank() if world_size() > 1 else 0


def sum_across_ranks(x: Tensor) -> Tensor:
    """The sum of every rank's `x`, with its gradient."""
    return _Sum.apply(x) if world_size() > 1 else x


def sum_across_ranks_(x: Tensor) -> Tensor:
    """The same in place of a contiguous `x`, on several ranks, with no gradient."""
    dist.all_reduce(x)
    return x


def gather(x: Tensor) -> Tensor:
    """Every rank's `[N, ...]` joined in rank order as `[ranks * N, ...]`, with its gradient."""
    return _Gather.apply(x) if world_size() > 1 else x


def _summed(x: Tensor) -> Tensor:
    return sum_across_ranks_(x.clone(memory_format=torch.contiguous_format))


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return _summed(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _summed(grad)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.contiguous()
        shards = [torch.empty_like(x) for _ in range(world_size())]
        dist.all_gather(shards, x)
        return torch.cat(shards)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _summed(grad).chunk(world_size())[rank()]
