"""3×3 convolutions on the CPU by Winograd's F(4×4, 3×3), with a quarter of the multiplications (Lavin and Gray 2016).

A 4×4 tile of output is `Aᵀ [(G w Gᵀ) · (Bᵀ d B)] A`, where `d` is the 6×6 tile of input around it. Numba does the
transforms, and the sum over channels is 36 matrix products. Tensors are contiguous `[T, B, H, W, C]`.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.jit.numba_build import compiled
from prednext_lightning.jit.threads import launch, parts_for

_B_T = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_A_T = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
_G = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24
# A, laid out like Bᵀ for a 6×6 tile whose border it ignores, so that one kernel applies both.
_A = tuple((0, *column, 0) for column in zip(*_A_T, strict=True))

_BYTES_PER_THREAD = 4 << 20  # of transformed tiles at a time, so that they stay in the last-level cache

# `compiled` binds this for each variant.
FLOAT: Any = None


def convolve(x: Tensor, weight: Tensor) -> Tensor:
    """`x` convolved with `weight`, `[O, C, 3, 3]`, at stride 1 and padding 1."""
    filters = torch.bmm(_weight_transform(weight), weight.flatten(2).mT).permute(1, 2, 0)  # [36, C, O]
    frames, out = x.flatten(0, 1), weight.new_empty(*x.shape[:-1], len(weight))
    for part in _slices(frames, weight):
        products, target = _spread(frames[part].to(weight.dtype), _B_T) @ filters, out.flatten(0, 1)[part]
        rows, matrix = len(target) * _tiles(target.shape[1]), out.new_tensor(_A_T)
        launch(compiled(_collect_rows, out.dtype), rows, parts_for(target.numel()), products, matrix, target)
    return out


def weight_gradient(x: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    """The gradient of `convolve` with respect to `weight`."""
    frames, grad = x.flatten(0, 1), grad.flatten(0, 1)
    parts = _slices(frames, weight)
    total = reduce(
        Tensor.add_, (_spread(grad[each], _A).mT @ _spread(frames[each].to(grad.dtype), _B_T) for each in parts)
    )
    return torch.bmm(_weight_transform(weight).mT, total.transpose(0, 1)).mT.contiguous().view(weight.shape)


def _weight_transform(weight: Tensor) -> Tensor:
    """`G ⊗ G` for each output channel. One product for them all would stride through memory by a power of two."""
    return torch.from_numpy(np.kron(_G, _G)).to(weight.dtype).expand(len(weight), -1, -1)


def _tiles(size: int) -> int:
    return -(-size // 4)


def _slices(frames: Tensor, weight: Tensor) -> Iterator[slice]:
    frame_bytes = 36 * _tiles(frames.shape[1]) * _tiles(frames.shape[2]) * max(weight.shape[:2]) * weight.itemsize
    step = max(1, _BYTES_PER_THREAD * torch.get_num_threads() // frame_bytes)
    return (slice(start, start + step) for start in range(0, len(frames), step))


def _spread(frames: Tensor, matrix: tuple[tuple[int, ...], ...]) -> Tensor:
    """`matrix · d · matrixᵀ` for each 6×6 tile `d`, as `[36, tiles, C]`."""
    count, height, width, channels = frames.shape
    rows = count * _tiles(height)
    tiles = frames.new_empty(36, rows * _tiles(width), channels)
    numbers = frames.new_tensor(matrix)
    launch(compiled(_spread_rows, frames.dtype), rows, parts_for(frames.numel()), frames, numbers, tiles)
    return tiles


def _mix(out: Any, m: Any, x: Any, at: int, step: int, fifth: int) -> None:
    """`out = Σ m[j] · run[j]`, for six runs of `x` that start `step` apart from `at` and, the last two, `fifth`."""
    x0, x1, x2, x3, x4, x5 = (
        x[at:],
        x[at + step :],
        x[at + 2 * step :],
        x[at + 3 * step :],
        x[fifth:],
        x[fifth + step :],
    )
    m0, m1, m2, m3, m4, m5 = m[0], m[1], m[2], m[3], m[4], m[5]
    for i in range(len(out)):
        out[i] = (m0 * x0[i] + m1 * x1[i] + m2 * x2[i]) + (m3 * x3[i] + m4 * x4[i] + m5 * x5[i])


HELPERS = (_mix,)


def _spread_rows(part: int, start: int, stop: int, frames: Any, m: Any, tiles: Any) -> None:
    _, height, width, channels = frames.shape
    down, across = (height + 3) // 4, (width + 3) // 4
    # Six rows of the padded frame, with column 4 t + j at [j, t]: a column of all tiles is then one long run.
    strip = np.zeros((6, 4, across + 1, channels), FLOAT)
    mixed, phase, run = np.empty(strip[0].size, FLOAT), strip[0, 0].size, across * channels
    flat, out = strip.ravel(), tiles.reshape(6, 6, -1, run)
    for item in range(start, stop):
        for j in range(6):
            n, r = item // down, item % down * 4 - 1 + j
            for q in range(width):
                for i in range(channels):
                    strip[j, (q + 1) % 4, (q + 1) // 4, i] = frames[n, r, q, i] if 0 <= r < height else FLOAT(0)
        for a in range(6):
            _mix(mixed, m[a], flat, 0, len(mixed), 4 * len(mixed))
            for b in range(6):
                _mix(out[a, b, item], m[b], mixed, 0, phase, channels)


def _collect_rows(part: int, start: int, stop: int, tiles: Any, m: Any, frames: Any) -> None:
    _, height, width, channels = frames.shape
    down, across = (height + 3) // 4, (width + 3) // 4
    run, plane, source = across * channels, tiles[0].size, tiles.ravel()
    mixed, column = np.empty(6 * run, FLOAT), np.empty(run, FLOAT)
    by_tile = column.reshape(across, channels)
    for item in range(start, stop):
        n, top = item // down, item % down * 4
        for a in range(min(4, height - top)):
            for b in range(6):
                at = b * plane + item * run
                _mix(mixed[b * run : (b + 1) * run], m[a], source, at, 6 * plane, at + 24 * plane)
            for b in range(4):
                _mix(column, m[b], mixed, 0, run, 4 * run)
                for q in range(b, width, 4):
                    for i in range(channels):
                        frames[n, top + a, q, i] = by_tile[q // 4, i]
