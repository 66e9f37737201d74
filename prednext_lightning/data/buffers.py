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


class Loan:
    """A uint8 tensor in shared memory. Sent to another process, it arrives as that tensor."""

    def __init__(self, size: int) -> None:
        self.memory = torch.empty(size, dtype=torch.uint8).share_memory_()
        self.lent = torch.zeros(1, dtype=torch.bool).share_memory_()
        self.tensor = self.memory

    def __reduce__(self) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        return _borrow, (self.tensor, self.lent)


class Lender:
    """One worker's buffers. There are as many as were ever in use at once."""

    def __init__(self) -> None:
        self._loans: list[Loan] = []

    def lend(self, shape: tuple[int, ...]) -> Loan:
        """A buffer that nobody else holds, with whatever it last held."""
        size = math.prod(shape)
        loan = next((loan for loan in self._loans if not loan.lent and len(loan.memory) >= size), None)
        if loan is None:
            self._loans.append(loan := Loan(size))
        loan.lent.fill_(True)
        loan.tensor = loan.memory[:size].view(shape)
        return loan


def _borrow(tensor: Tensor, lent: Tensor) -> Tensor:
    # The array lives exactly as long as the storage that is made from it, and so as long as any view of the batch.
    array = tensor.numpy()
    weakref.finalize(array, _give_back, lent, os.getpid())
    return torch.from_numpy(array)


def _give_back(lent: Tensor, borrower: int) -> None:
    if os.getpid() == borrower:  # a forked child's copy of the batch says nothing of its parent's
        lent.numpy().fill(False)
