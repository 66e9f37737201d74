"""Shared memory for a worker's batches, used again once the training process has let go of it.

New shared memory is allocated, faulted in and unmapped page by page, which takes a quarter of a UCF101 sample's time.
"""

import math
import os
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


class SharedBuffer:
    """A tensor in shared memory. Sent to another process, it arrives as that tensor."""

    def __init__(self, size: int) -> None:
        self.memory = torch.empty(size, dtype=torch.uint8).share_memory_()
        self.in_use = torch.zeros(1, dtype=torch.bool).share_memory_()
        self.tensor = self.memory

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        return _receive, (self.tensor, self.in_use)


class BufferPool:
    """One worker's buffers. There are as many as were ever in use at once."""

    def __init__(self) -> None:
        self._buffers: list[SharedBuffer] = []

    def acquire(self, shape: tuple[int, ...], dtype: torch.dtype = torch.uint8) -> SharedBuffer:
        """A buffer that nobody else holds, with whatever it last held."""
        size = math.prod(shape) * dtype.itemsize
        buffer = next((buffer for buffer in self._buffers if not buffer.in_use and len(buffer.memory) >= size), None)
        if buffer is None:
            self._buffers.append(buffer := SharedBuffer(size))
        buffer.in_use.fill_(True)
        buffer.tensor = buffer.memory[:size].view(dtype).view(shape)
        return buffer


def _receive(tensor: Tensor, in_use: Tensor) -> Tensor:
    # The array lives exactly as long as the storage that is made from it, and so as long as any view of the batch.
    array = tensor.numpy()
    weakref.finalize(array, _release, in_use, os.getpid())
    return torch.from_numpy(array)


def _release(in_use: Tensor, receiver: int) -> None:
    if os.getpid() == receiver:  # a forked child's copy of the batch says nothing of its parent's
        in_use.numpy().fill(False)
