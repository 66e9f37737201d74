"""3×3 convolutions on the CPU by Winograd's F(4×4, 3×3), with a quarter of the multiplications (Lavin and Gray 2016).

A 4×4 tile of output is `Aᵀ [(G w Gᵀ) · (Bᵀ d B)] A`, where `d` is the 6×6 tile of input around it. Numba does the
transforms, and the sum over channels is 36 matrix products. Tensors are contiguous `[N, H, W, C]`, with `C` a multiple
of 16.
"""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.jit.lanes import WIDTH, load, store
from prednext_lightning.jit.memory import empty
from prednext_lightning.jit.numba_build import compiled
from prednext_lightning.jit.threads import in_shares, launch, parts_for

_G = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24

# `compiled` binds these for each variant.
FLOAT: Any = None
OF_GRADIENT = False


def convolve(frames: Tensor, weight: Tensor, geometry: list[int], out: Tensor) -> None:
    """Write `frames` convolved with `weight`, `[O, C, 3, 3]`, at stride 1 and padding 1, to `out`."""
    filters = _filters(weight, _G).mT
    # Small products are a third faster untransposed. For wide filters the copy would cost more.
    _filter(frames, filters.contiguous() if filters[0].numel() <= 128**2 else filters, out)


def input_gradient(grad: Tensor, weight: Tensor, geometry: list[int], out: Tensor) -> None:
    """Write the gradient of `convolve` with respect to its frames to `out`."""
    _filter(grad, _filters(weight, _G[:, ::-1]), out)


def weight_gradient(frames: Tensor, grad: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    """The contiguous gradient of `convolve` with respect to `weight`."""

    def summed(parts: list[slice]) -> Tensor:
        total = empty(weight, (36, *weight.shape[:2]))
        for part, gradients, tiles in zip(
            parts, _spread(grad, parts, total, True), _spread(frames, parts, total), strict=True
        ):
            total.baddbmm_(gradients.mT, tiles, beta=int(part != parts[0]))
        return total

    total = reduce(Tensor.add_, in_shares(summed, len(frames), _step(frames, grad)))
    return (total.flatten(1).T @ _square(_G, weight)).view(weight.shape)


def _square(g: NDArray[np.float64], like: Tensor) -> Tensor:
    return torch.from_numpy(np.kron(g, g)).to(like.dtype)


def _filters(weight: Tensor, g: NDArray[np.float64]) -> Tensor:
    """`g w gᵀ` as `[36, O, C]`. One product for all of O would stride through memory by a power of two."""
    filters = empty(weight, (len(weight), 36, weight.shape[1]))
    return torch.bmm(_square(g, weight).expand(len(weight), -1, -1), weight.flatten(2).mT, out=filters).transpose(0, 1)


def _filter(frames: Tensor, filters: Tensor, out: Tensor) -> None:
    kernel, targets = compiled(_collect_tiles, out.dtype), out.detach().numpy()

    def fill(parts: list[slice]) -> None:
        products = _room(out[parts[0]], out)
        array = products.numpy()
        for part, tiles in zip(parts, _spread(frames, parts, out), strict=True):
            torch.bmm(tiles, filters, out=products)
            launch(kernel, _tiles(targets[part]), parts_for(targets[part].size), array, targets[part])

    in_shares(fill, len(frames), _step(frames, out))


def _tiles(frames: Any) -> int:
    return len(frames) * -(-frames.shape[1] // 4) * -(-frames.shape[2] // 4)


def _step(inputs: Tensor, outputs: Tensor) -> int:
    """Frames at a time. Narrow tiles stay in a core's cache, and wide filters take many to repay reading them."""
    return max(1, max(64, inputs.shape[-1] // 2, outputs.shape[-1] // 2) // _tiles(inputs[:1]))


def _room(frames: Tensor, like: Tensor) -> Tensor:
    """`[36, tiles, C]`. Their number is odd, since planes a power of two apart compete for the same cache sets."""
    return empty(like, (36, _tiles(frames) | 1, frames.shape[-1]))


def _spread(frames: Tensor, parts: list[slice], like: Tensor, of_gradient: bool = False) -> Iterator[Tensor]:
    """For each part, in the same room: `Bᵀ d B` of each tile `d`, or `A d Aᵀ` of its middle, and then zeros.

    The loop calls nothing of torch's, since the threads would then queue for the GIL.
    """
    tiles, kernel = _room(frames[parts[0]], like), compiled(_spread_tiles, like.dtype, OF_GRADIENT=of_gradient)
    array, sources, filled = tiles.numpy(), frames.detach().numpy(), tiles.shape[1]
    for part in parts:
        source = sources[part].astype(array.dtype, copy=False)
        if (count := _tiles(source)) < filled:
            array[:, count:filled], filled = 0, count
        launch(kernel, count, parts_for(source.size), source, array)
        yield tiles


def _to_six(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> Any:
    """`Bᵀ d`, or `A` times the middle four."""
    if OF_GRADIENT:
        first, even, odd, far_even, far_odd, last = d1, d1 + d3, d2 + d4, d1 + 4 * d3, 2 * d2 + 8 * d4, d4
    else:
        first, even, odd = 4 * d0 - 5 * d2 + d4, d4 - 4 * d2, d3 - 4 * d1
        far_even, far_odd, last = d4 - d2, 2 * (d3 - d1), 4 * d1 - 5 * d3 + d5
    return first, even + odd, even - odd, far_even + far_odd, far_even - far_odd, last


def _to_four(m0: Any, m1: Any, m2: Any, m3: Any, m4: Any, m5: Any) -> Any:
    """`Aᵀ m`."""
    even, odd, far_even, far_odd = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return m0 + even + far_even, odd + 2 * far_odd, even + 4 * far_even, odd + 8 * far_odd + m5


def _six(x: Any, at: int, step: int) -> Any:
    return (
        load(x, at), load(x, at + step), load(x, at + 2 * step),
        load(x, at + 3 * step), load(x, at + 4 * step), load(x, at + 5 * step),
    )  # fmt: skip


def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """A tile's frame, top and left."""
    down, across = (height + 3) // 4, (width + 3) // 4
    return tile // (down * across), tile // across % down * 4, tile % across * 4


HELPERS = (_to_six, _to_four, _six, _corner)


def _spread_tiles(part: int, start: int, stop: int, frames: Any, tiles: Any) -> None:
    _, height, width, channels = frames.shape
    plane, zeros, scratch = tiles.size // 36, np.zeros(WIDTH, FLOAT), np.empty(36 * WIDTH, FLOAT)
    for tile in range(start, stop):
        n, top, left = _corner(tile, height, width)
        for channel in range(0, channels, WIDTH):
            for i in range(6):
                r = top - 1 + i
                for j in range(6):
                    q = left - 1 + j
                    inside, at = (r >= 0) & (r < height) & (q >= 0) & (q < width), (n * height + r) * width + q
                    store(
                        scratch,
                        (6 * i + j) * WIDTH,
                        load(frames, at * channels + channel) if inside else load(zeros, 0),
                    )
                row = _to_six(*_six(scratch, 6 * i * WIDTH, WIDTH))
                for j in range(6):
                    store(scratch, (6 * i + j) * WIDTH, row[j])
            for j in range(6):
                column = _to_six(*_six(scratch, j * WIDTH, 6 * WIDTH))
                for i in range(6):
                    store(tiles, (6 * i + j) * plane + tile * channels + channel, column[i])


def _collect_tiles(part: int, start: int, stop: int, tiles: Any, frames: Any) -> None:
    _, height, width, channels = frames.shape
    plane, scratch = tiles.size // 36, np.empty(24 * WIDTH, FLOAT)
    for tile in range(start, stop):
        n, top, left = _corner(tile, height, width)
        for channel in range(0, channels, WIDTH):
            for j in range(6):
                column = _to_four(*_six(tiles, j * plane + tile * channels + channel, 6 * plane))
                for i in range(4):
                    store(scratch, (6 * i + j) * WIDTH, column[i])
            for i in range(min(4, height - top)):
                row = _to_four(*_six(scratch, 6 * i * WIDTH, WIDTH))
                for j in range(4):
                    if left + j < width:
                        store(frames, ((n * height + top + i) * width + left + j) * channels + channel, row[j])
