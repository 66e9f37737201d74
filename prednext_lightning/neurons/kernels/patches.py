"""Convolutions on the CPU as one matrix product with the input's patches, which beats oneDNN on wide, small maps.

Tensors are contiguous `[N, H, W, C]`, and `weight` has its channels last in memory.
"""

from collections.abc import Iterator
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

_ROWS = 1024  # patches at a time, which repay reading the weights


def convolve(frames: Tensor, weight: Tensor, geometry: list[int], out: Tensor) -> None:
    """Write `frames` convolved with `weight` to `out`."""
    for part in _slices(out):
        torch.mm(_patches(frames[part], weight, geometry), _matrix(weight).T, out=out[part].flatten(0, 2))


def input_gradient(grad: Tensor, weight: Tensor, geometry: list[int], out: Tensor) -> None:
    """Write the gradient of `convolve` with respect to its frames to `out`."""
    down, across, top, left = geometry
    _, height, width, channels = out.shape
    for part in _slices(grad):
        shares = (grad[part] @ _matrix(weight)).unflatten(-1, (*weight.shape[2:], channels))
        padded = out.new_zeros(len(shares), height + 2 * top, width + 2 * left, channels)
        for i, j in product(*map(range, weight.shape[2:])):
            padded[:, i::down, j::across][:, : grad.shape[1], : grad.shape[2]].add_(shares[:, :, :, i, j])
        out[part] = padded[:, top : top + height, left : left + width]


def weight_gradient(frames: Tensor, grad: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    """The contiguous gradient of `convolve` with respect to `weight`."""
    total = torch.empty_like(weight)
    for part in _slices(grad):
        patches = _patches(frames[part], weight, geometry)
        _matrix(total).addmm_(grad[part].flatten(0, 2).T, patches, beta=int(part.start > 0))
    return total.contiguous()


def _matrix(weight: Tensor) -> Tensor:
    return weight.movedim(1, -1).view(len(weight), -1)


def _slices(outputs: Tensor) -> Iterator[slice]:
    step = max(1, _ROWS // (outputs.shape[1] * outputs.shape[2]))
    return (slice(start, start + step) for start in range(0, len(outputs), step))


def _patches(frames: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    down, across, top, left = geometry
    padded = F.pad(frames.to(weight.dtype), (0, 0, left, left, top, top))
    windows = padded.unfold(1, weight.shape[2], down).unfold(2, weight.shape[3], across)
    return windows.movedim(3, -1).reshape(-1, weight[0].numel())
