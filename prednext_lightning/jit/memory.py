"""Room for a kernel's large results."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.jit.operators import is_recorded

_LARGE = 4 << 20  # bytes, from which NumPy asks Linux for huge pages
_REUSED = 16 << 20  # glibc keeps freed blocks of up to twice this, and maps each larger one anew
_CACHE_LINE = 64


def empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty`. On the CPU, touching torch's small pages for the first time can take longer than the kernel."""
    dtype = dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE or not like.is_cpu:
        return like.new_empty(shape, dtype=dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    values = torch.frombuffer(memory, dtype=dtype, count=math.prod(shape), offset=-memory.ctypes.data % _CACHE_LINE)
    return values.view(shape).detach()  # as a view, it could not be changed in place


def in_small_pieces(call: Callable[[Tensor], Tensor], images: Tensor, bytes_per_image: int) -> Tensor:
    """`call(images)`, which must treat each image by itself. On the CPU it then needs no fresh pages of torch's."""
    if is_recorded() or torch.is_grad_enabled() or not images.is_cpu:
        return call(images)
    if len(images) < 2 * (step := max(1, _REUSED // bytes_per_image)):
        return call(images)
    for start in range(0, len(images), step):
        piece = call(images[start : start + step]).movedim(1, -1)
        if not start:
            out = empty(piece, (len(images), *piece.shape[1:]))
        out[start : start + step] = piece
    return out.movedim(-1, 1)
