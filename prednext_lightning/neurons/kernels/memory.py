"""Large CPU tensors without the cost of their page faults."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_HUGE = 4 << 20  # the size from which NumPy asks Linux for huge pages


def empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty`, from NumPy if it is large: to touch new memory 4 KB at a time takes longer than a kernel."""
    dtype = dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    if not like.is_cpu or size < _HUGE:
        return like.new_empty(shape, dtype=dtype)
    storage = torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()
    return like.new_empty(0, dtype=dtype).set_(storage).resize_(shape)
