"""The CPU kernels. Each public function takes contiguous float32 or float64 tensors with the channels last.

A thread takes a tile of neurons through all of time, so that their state stays in its cache. Sums are taken in a
fixed order, so a result depends on nothing but the number of threads.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.neurons.kernels.numba_build import compiled
from prednext_lightning.neurons.kernels.threads import launch, parts_for
from prednext_lightning.neurons.recurrence import Rule, Value, adjoint, step

TAKES_HALF = False
TILE = 512
ROW = TILE + 16  # rows of scratch that lay a power of two apart would compete for the same cache sets

# `compiled` binds these for each variant.
FLOAT: Any = None
RULE: Any = None
LEARNED = False


def shifted_sums(y: Tensor) -> Tensor:
    """Each channel's `[Σ d, Σ d²]` in float64, where `d` is `y`, `[N, C]`, less its first row."""
    pivots, parts = _tiled(y[:1]), parts_for(y.numel())
    sums = torch.zeros(parts, 2, pivots.shape[1], dtype=torch.float64)
    launch(compiled(_shifted_sums, y.dtype), _tiles(y.numel()), parts, y.view(-1), pivots, sums, y.shape[1])
    return _per_channel(sums, y.shape[1])


def forward(
    y: Tensor, affine: Tensor, k: Tensor, rule: Rule, before: Tensor | None, after: Tensor | None,
    out: Tensor | None, compact: Tensor,
) -> None:  # fmt: skip
    """Write the spikes of `(y - mean) · scale + bias + before`, plus `after`, to `out` and `compact`."""
    tensors = [_by_time(each, y) for each in (y, before, after, out, compact)]
    # These switches only concern the gradient, so one kernel serves them all.
    rule = rule._replace(detach_reset=False, detach_prediction=False, atan_surrogate=False, sigmoid_surrogate=False)
    kernel = compiled(_forward, y.dtype, RULE=rule)
    launch(kernel, _tiles(y[0].numel()), parts_for(y.numel()), *tensors, _tiled(affine), k, y.shape[-1])


def backward(
    grad: Tensor, y: Tensor, affine: Tensor, k: Tensor, rule: Rule, before: Tensor | None, learned: bool, g: Tensor
) -> tuple[Tensor, Tensor]:
    """Replay `forward` and write the gradient of the neurons' input to `g`, which may be `grad` itself.

    Returns each channel's `[Σ g, Σ g (y - mean)]` and, if `learned`, the gradients of the first four of `k`.
    """
    tensors = [_by_time(each, y) for each in (grad, y, before, g)]
    channels, affine, parts = y.shape[-1], _tiled(affine), parts_for(y.numel())
    sums = torch.zeros(parts, 6, affine.shape[1], dtype=torch.float64)
    kernel = compiled(_backward, y.dtype, RULE=rule, LEARNED=learned)
    launch(kernel, _tiles(y[0].numel()), parts, *tensors, affine, k, sums, channels)
    sums = _per_channel(sums, channels)
    return sums[:2], sums[2:].sum(1)


def project(g: Tensor, y: Tensor, terms: Tensor) -> None:
    """`g ← scale · (g - offset - tilt · (y - mean))`."""
    kernel = compiled(_project, y.dtype)
    launch(kernel, _tiles(y.numel()), parts_for(y.numel()), g.view(-1), y.view(-1), _tiled(terms), y.shape[-1])


def pool(spikes: Tensor, out: Tensor, compact: Tensor, winners: Tensor) -> None:
    """3×3 max pooling with stride 2 of uint8 `[N, H, W, C]`. `winners` gets the place of each window's first maximum."""
    launch(compiled(_pool, out.dtype), len(spikes), parts_for(spikes.numel()), spikes, out, compact, winners)


def unpool(grad: Tensor, winners: Tensor, g: Tensor) -> None:
    """The gradient of `pool`."""
    launch(compiled(_unpool, g.dtype), len(g), parts_for(g.numel()), grad, winners, g)


def _tiles(elements: int) -> int:
    return -(-elements // TILE)


def _tiled(table: Tensor) -> Tensor:
    """The rows of `[R, C]` repeated, so that a tile that starts at any channel finds its values in one run."""
    return table.repeat(1, TILE // table.shape[1] + 2)


def _per_channel(sums: Tensor, channels: int) -> Tensor:
    return sums.unflatten(-1, (-1, channels)).sum((0, 2))


def _by_time(x: Tensor | None, y: Tensor) -> Tensor:
    """`[T, M]`. A missing tensor has no columns, since `None` would be one more variant to compile."""
    return y.new_empty(len(y), 0) if x is None else x.view(len(y), -1)


def heaviside(u: Value) -> Value:
    return FLOAT(1) if u >= 0 else FLOAT(0)


def detach(s: Value) -> Value:
    return s


def sigmoid(x: Value) -> Value:
    return FLOAT(1) / (FLOAT(1) + exp(-x))


def exp(x: Value) -> Value:
    """float32's `exp` as `2ⁿ exp(r)`, good to two units in the last place. A call to libm would not vectorise."""
    x = FLOAT(-87) if x < FLOAT(-87) else FLOAT(87) if x > FLOAT(87) else x
    n = np.rint(x * FLOAT(1.4426950408889634))
    r = x - n * FLOAT(0.693359375) + n * FLOAT(2.1219444005469057e-4)  # ln 2 in two parts
    series = FLOAT(1 / 120) + r * (FLOAT(1 / 720) + r * FLOAT(1 / 5040))
    series = FLOAT(1 / 2) + r * (FLOAT(1 / 6) + r * (FLOAT(1 / 24) + r * series))
    return (FLOAT(1) + r * (FLOAT(1) + r * series)) * np.int32((np.int32(n) + 127) << 23).view(np.float32)


def _currents(x: Any, y: Any, before: Any, affine: Any, channel: int) -> None:
    mean, scale, bias = affine[0, channel:], affine[1, channel:], affine[2, channel:]
    for i in range(len(y)):
        x[i] = (y[i] - mean[i]) * scale[i] + bias[i]
    for i in range(len(before)):
        x[i] += before[i]


def _clear(scratch: Any) -> None:
    for row in range(len(scratch)):
        for i in range(TILE):
            scratch[row, i] = 0


def _copy(target: Any, source: Any, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


HELPERS = (heaviside, detach, sigmoid, exp, _currents, _clear, _copy)


def _shifted_sums(part: int, start: int, stop: int, y: Any, pivots: Any, sums: Any, channels: int) -> None:
    for at in range(start * TILE, stop * TILE, TILE):
        tile, channel = y[at : at + TILE], at % channels
        pivot, first, second = pivots[0, channel:], sums[part, 0, channel:], sums[part, 1, channel:]
        for i in range(len(tile)):
            d = np.float64(tile[i]) - np.float64(pivot[i])
            first[i] += d
            second[i] += d * d


def _forward(
    part: int, start: int, stop: int, y: Any, before: Any, after: Any, out: Any, compact: Any, affine: Any,
    numbers: Any, channels: int,
) -> None:  # fmt: skip
    k = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    scratch = np.empty((4, ROW), FLOAT)
    x, v, p, c = scratch[0], scratch[1], scratch[2], scratch[3]
    for at in range(start * TILE, stop * TILE, TILE):
        end = min(at + TILE, y.shape[1])
        _clear(scratch)
        for t in range(len(y)):
            _currents(x, y[t, at:end], before[t, at:end], affine, at % channels)
            for i in range(end - at):
                x[i], v[i], p[i], c[i] = step(x[i], v[i], p[i], c[i], k, RULE)
            added, values, counts = after[t, at:end], out[t, at:end], compact[t, at:end]
            for i in range(len(added)):
                x[i] += added[i]
            for i in range(len(values)):
                values[i] = x[i]
            for i in range(len(counts)):
                counts[i] = np.int32(x[i])


def _backward(
    part: int, start: int, stop: int, grad: Any, y: Any, before: Any, g: Any, affine: Any, numbers: Any, sums: Any,
    channels: int,
) -> None:  # fmt: skip
    k = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6]
    # The arithmetic touches only rows of one array: LLVM then knows that they do not overlap, and vectorises.
    scratch = np.empty((14, ROW), FLOAT)
    x, v, p, c = scratch[0], scratch[1], scratch[2], scratch[3]
    gx, gv, gp, gc, totals = scratch[4], scratch[5], scratch[6], scratch[7], scratch[8:]
    history = np.empty((len(y), 4, ROW), FLOAT)  # each step's x, v, p and c
    remembered = (True, True, RULE.self_prediction, RULE.complementary)
    for at in range(start * TILE, stop * TILE, TILE):
        end, channel = min(at + TILE, y.shape[1]), at % channels
        size = end - at
        _clear(scratch)
        for t in range(len(y)):
            _currents(x, y[t, at:end], before[t, at:end], affine, channel)
            for row in range(4):
                _copy(history[t, row], scratch[row], size * remembered[row])
            for i in range(size):
                _, v[i], p[i], c[i] = step(x[i], v[i], p[i], c[i], k, RULE)
        for t in range(len(y) - 1, -1, -1):
            for row in range(4):
                _copy(scratch[row], history[t, row], size * remembered[row])
            _copy(gx, grad[t, at:end], size)
            for i in range(size):
                gx[i], gv[i], gp[i], gc[i], g_keep, g_gain, g_leak, g_rate = adjoint(
                    x[i], v[i], p[i], c[i], gx[i], gv[i], gp[i], gc[i], k, RULE
                )
                if LEARNED:
                    totals[2, i] += g_keep
                    totals[3, i] += g_gain
                    totals[4, i] += g_leak
                    totals[5, i] += g_rate
            _copy(g[t, at:end], gx, size)
            inputs, mean = y[t, at:end], affine[0, channel:]
            for i in range(size):
                totals[0, i] += gx[i]
                totals[1, i] += gx[i] * (inputs[i] - mean[i])
        for row in range(6 if LEARNED else 2):
            total = sums[part, row, channel:]
            for i in range(size):
                total[i] += totals[row, i]


def _project(part: int, start: int, stop: int, g: Any, y: Any, terms: Any, channels: int) -> None:
    for at in range(start * TILE, stop * TILE, TILE):
        tile, inputs, channel = g[at : at + TILE], y[at : at + TILE], at % channels
        mean, scale, offset, tilt = terms[0, channel:], terms[1, channel:], terms[2, channel:], terms[3, channel:]
        for i in range(len(tile)):
            tile[i] = scale[i] * (tile[i] - offset[i] - tilt[i] * (inputs[i] - mean[i]))


def _pool(part: int, start: int, stop: int, spikes: Any, out: Any, compact: Any, winners: Any) -> None:
    _, height, width, channels = spikes.shape
    # A spike scores 16 and each later place one less, so the best score is the first maximum.
    best = np.empty(channels, np.uint8)
    for n in range(start, stop):
        for row in range(out.shape[1]):
            for column in range(out.shape[2]):
                for i in range(channels):
                    best[i] = 0
                for place in range(9):
                    r, q = 2 * row - 1 + place // 3, 2 * column - 1 + place % 3
                    if 0 <= r < height and 0 <= q < width:
                        for i in range(channels):
                            best[i] = max(best[i], np.uint8(spikes[n, r, q, i] * 16 + 8 - place))
                for i in range(channels):
                    out[n, row, column, i] = compact[n, row, column, i] = best[i] >> 4
                    winners[n, row, column, i] = 8 - (best[i] & 15)


def _unpool(part: int, start: int, stop: int, grad: Any, winners: Any, g: Any) -> None:
    _, height, width, channels = g.shape
    for n in range(start, stop):
        for r in range(height):
            for q in range(width):
                for i in range(channels):
                    g[n, r, q, i] = 0
                for row in range(r // 2, min((r + 1) // 2 + 1, grad.shape[1])):
                    for column in range(q // 2, min((q + 1) // 2 + 1, grad.shape[2])):
                        place = np.uint8(3 * (r - 2 * row + 1) + q - 2 * column + 1)
                        for i in range(channels):
                            share = grad[n, row, column, i]
                            g[n, r, q, i] += share if winners[n, row, column, i] == place else FLOAT(0)
