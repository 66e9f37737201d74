"""The CPU kernels. Each public function takes contiguous float32 or float64 tensors with the channels last.

A thread takes a tile of neurons through all of time, so that their state stays in its cache. Sums are taken in a
fixed order, so a result depends on nothing but the number of threads.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.jit.numba_build import compiled
from prednext_lightning.jit.threads import launch, parts_for
from prednext_lightning.neurons.kernels import plain
from prednext_lightning.neurons.recurrence import FUNCTIONS, NO_STATES, Rule, States, Value, adjoint, step

TAKES_HALF = False
TILE = 1024
ROW = TILE + 16  # rows of scratch that lay a power of two apart would compete for the same cache sets

# `compiled` binds these for each variant.
FLOAT: Any = None
RULE: Any = None
LEARNED = False

merge, normalise, gradient_sums = plain.merge, plain.normalise, plain.gradient_sums


def moments(y: Tensor, groups: int) -> Tensor:
    """As `plain.moments`, in float64."""
    first = y[0].view(groups, -1, y.shape[-1])[:, :1]
    pivots, parts, length = _tiled(first), parts_for(y.numel()), y[0].numel() // groups
    sums = torch.zeros(parts, groups, 2, pivots.shape[-1], dtype=torch.float64)
    tiles = len(y) * groups * _tiles(length)
    launch(compiled(_shifted_sums, y.dtype), tiles, parts, y.view(-1), pivots, sums, length, y.shape[-1])
    count = y.numel() // first.numel()
    shift, square = (_per_channel(sums, y.shape[-1]) / count).unbind(1)
    return torch.stack([first[:, 0] + shift, (square - shift**2).clamp(min=0), torch.full_like(shift, count)], 1)[None]


def forward(
    y: Tensor, table: Tensor, k: Tensor, rule: Rule, before: Tensor | None, after: Tensor | None,
    out: Tensor | None, compact: Tensor, states: States = NO_STATES,
) -> None:  # fmt: skip
    """Write the spikes of `(y - mean) · scale + bias + before`, plus `after`, to `out` and `compact`."""
    tensors = _by_time(y, before, after, out, compact)
    rows = tuple(tensors[0][0, :0] if each is None else each.numpy().reshape(-1) for each in states)
    # These switches only concern the gradient, so one kernel serves them all.
    rule = rule._replace(detach_reset=False, detach_prediction=False, atan_surrogate=False, sigmoid_surrogate=False)
    kernel, tiles = compiled(_forward, y.dtype, RULE=rule), len(table) * _tiles(tensors[0].shape[1] // len(table))
    launch(kernel, tiles, parts_for(y.numel()), *tensors, rows, _tiled(table), k, y.shape[-1])


def backward(
    grad: Tensor, y: Tensor, table: Tensor, k: Tensor, rule: Rule, before: Tensor | None, learned: bool, g: Tensor
) -> Tensor:
    """Replay `forward` and write the gradient of the neurons' input to `g`, which may be `grad` itself.

    Returns `plain.gradient_sums` and, if `learned`, four more lines for the gradients of the first four of `k`.
    """
    tensors, groups = _by_time(grad, y, before, g), len(table)
    channels, tiled, parts = y.shape[-1], _tiled(table), parts_for(y.numel())
    sums = torch.zeros(parts, groups, 6 if learned else 2, tiled.shape[-1], dtype=torch.float64)
    kernel = compiled(_backward, y.dtype, RULE=rule, LEARNED=learned)
    launch(kernel, groups * _tiles(tensors[0].shape[1] // groups), parts, *tensors, tiled, k, sums, channels)
    sums = _per_channel(sums, channels)
    sums[:, 1] *= table[:, -1]
    return sums.to(k.dtype)


def project(g: Tensor, y: Tensor, table: Tensor, sums: Tensor) -> None:
    """As `plain.project`, in place of `g`."""
    terms, length = _tiled(torch.stack(plain.projection_terms(table, sums), 1)), y[0].numel() // len(table)
    kernel, tiles = compiled(_project, y.dtype), len(y) * len(table) * _tiles(length)
    launch(kernel, tiles, parts_for(y.numel()), g.view(-1), y.view(-1), terms, length, y.shape[-1])


def pool(spikes: Tensor, out: Tensor, compact: Tensor, winners: Tensor) -> None:
    """3×3 max pooling with stride 2 of uint8 `[N, H, W, C]`. `winners` gets where each window's first maximum is."""
    launch(compiled(_pool, out.dtype), len(spikes), parts_for(spikes.numel()), spikes, out, compact, winners)


def unpool(grad: Tensor, winners: Tensor, g: Tensor) -> None:
    """The gradient of `pool`."""
    launch(compiled(_unpool, g.dtype), len(g), parts_for(g.numel()), grad, winners, g)


def _tiles(elements: int) -> int:
    return -(-elements // TILE)


def _tiled(table: Tensor) -> NDArray[Any]:
    """Each line repeated, so that a tile that starts at any channel finds its values in one run."""
    return np.tile(table.detach().numpy(), TILE // table.shape[-1] + 2)


def _per_channel(sums: Tensor, channels: int) -> Tensor:
    return sums.unflatten(-1, (-1, channels)).sum((0, 3))


def _by_time(first: Tensor, *others: Tensor | None) -> list[NDArray[Any]]:
    """Each as `[T, M]`. A missing tensor has no columns, since `None` would be one more variant to compile."""
    rows = first.detach().numpy().reshape(len(first), -1)
    missing = np.empty((len(rows), 0), rows.dtype)
    return [rows, *(missing if each is None else each.detach().numpy().reshape(rows.shape) for each in others)]


def heaviside(u: Value) -> Value:
    return FLOAT(1) if u >= 0 else FLOAT(0)


def floor(x: Value) -> Value:
    return np.floor(x)


def clamp(x: Value, low: Value, high: Value) -> Value:
    return low if x < low else high if x > high else x


def _coefficients(k: Any) -> Any:
    return k[0], k[1], k[2], k[3], k[4], k[5], k[6], k[7], k[8]


def detach(s: Value) -> Value:
    return s


def sigmoid(x: Value) -> Value:
    return FLOAT(1) / (FLOAT(1) + exp(-x))


def exp(x: Value) -> Value:
    """float32's `exp` as `2ⁿ exp(r)`, good to two units in the last place. A call to libm would not vectorise."""
    x = clamp(x, FLOAT(-87), FLOAT(87))
    n = np.rint(x * FLOAT(1.4426950408889634))
    r = x - n * FLOAT(0.693359375) + n * FLOAT(2.1219444005469057e-4)  # ln 2 in two parts
    r2 = r * r  # pairs of terms, so that the products need not wait for each other
    low = (FLOAT(1 / 2) + r * FLOAT(1 / 6)) + r2 * (FLOAT(1 / 24) + r * FLOAT(1 / 120))
    series = FLOAT(1) + (r + r2 * (low + r2 * r2 * (FLOAT(1 / 720) + r * FLOAT(1 / 5040))))
    return series * np.int32((np.int32(n) + 127) << 23).view(np.float32)


def _run(x: Any, t: int, at: int, spare: Any) -> Any:
    """Time step `t` of `x` from `at` on, or `spare` if `x` is missing."""
    return x[t, at:] if x.shape[1] else spare


def _tile(index: int, length: int, groups: int) -> tuple[int, int, int]:
    """The group, start and size of a tile, where the groups take turns in runs of `length` elements."""
    run, place = divmod(index, (length + TILE - 1) // TILE)
    return run % groups, run * length + place * TILE, min(TILE, length - place * TILE)


def _clear(scratch: Any) -> None:
    for row in range(len(scratch)):
        for i in range(TILE):
            scratch[row, i] = 0


HELPERS = (*FUNCTIONS, heaviside, floor, clamp, detach, sigmoid, exp, _coefficients, _run, _tile, _clear)


def _shifted_sums(part: int, start: int, stop: int, y: Any, pivots: Any, sums: Any, length: int, channels: int) -> None:
    for index in range(start, stop):
        group, at, size = _tile(index, length, len(pivots))
        tile, channel = y[at : at + size], at % channels
        pivot, first, second = (
            pivots[group, 0, channel:],
            sums[part, group, 0, channel:],
            sums[part, group, 1, channel:],
        )
        for i in range(len(tile)):
            d = np.float64(tile[i]) - np.float64(pivot[i])
            first[i] += d
            second[i] += d * d


def _forward(
    part: int, start: int, stop: int, y: Any, before: Any, after: Any, out: Any, compact: Any, states: Any,
    table: Any, numbers: Any, channels: int,
) -> None:  # fmt: skip
    k = _coefficients(numbers)
    # One loop does it all, so that the arithmetic hides the wait for memory.
    scratch = np.empty((5, ROW), FLOAT)
    v, p, c, zeros, unwanted = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for index in range(start, stop):
        group, at, size = _tile(index, y.shape[1] // len(table), len(table))
        channel = at % channels
        mean, scale, bias = table[group, 0, channel:], table[group, 3, channel:], table[group, 4, channel:]
        _clear(scratch)
        for row in range(3):
            earlier = states[row][at : at + size]
            for i in range(len(earlier)):
                scratch[row, i] = earlier[i]
        for t in range(len(y)):
            inputs, early, late = y[t, at : at + size], _run(before, t, at, zeros), _run(after, t, at, zeros)
            values, counts = _run(out, t, at, unwanted), compact[t, at:]
            for i in range(len(inputs)):
                x = (inputs[i] - mean[i]) * scale[i] + bias[i] + early[i]
                s, v[i], p[i], c[i] = step(x, v[i], p[i], c[i], k, RULE)
                s += late[i]
                values[i], counts[i] = s, np.int32(s)
        for row in range(3):
            later = states[3 + row][at : at + size]
            for i in range(len(later)):
                later[i] = scratch[row, i]


def _backward(
    part: int, start: int, stop: int, grad: Any, y: Any, before: Any, g: Any, table: Any, numbers: Any, sums: Any,
    channels: int,
) -> None:  # fmt: skip
    k = _coefficients(numbers)
    # Rows of one array lie at known distances. LLVM then needs few checks that they do not overlap, and vectorises.
    history = np.zeros((len(y) + 1, 6, ROW), FLOAT)  # each step's x, the v, p and c before it, grad and y - mean
    scratch = np.empty((10, ROW), FLOAT)
    gv, gp, gc, zeros, totals = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4:]
    for index in range(start, stop):
        group, at, size = _tile(index, y.shape[1] // len(table), len(table))
        channel = at % channels
        mean, scale, bias = table[group, 0, channel:], table[group, 3, channel:], table[group, 4, channel:]
        _clear(scratch)
        for t in range(len(y)):
            now, then = history[t], history[t + 1]
            inputs, early, gs = y[t, at:], _run(before, t, at, zeros), grad[t, at:]
            for i in range(size):
                centred = inputs[i] - mean[i]
                x = centred * scale[i] + bias[i] + early[i]
                _, then[1, i], p, c = step(x, now[1, i], now[2, i], now[3, i], k, RULE)
                now[0, i], now[4, i], now[5, i] = x, gs[i], centred
                if RULE.self_prediction:
                    then[2, i] = p
                if RULE.complementary:
                    then[3, i] = c
        for t in range(len(y) - 1, -1, -1):
            now, result = history[t], g[t, at:]
            for i in range(size):
                gx, gv[i], gp[i], gc[i], g_keep, g_gain, g_leak, g_rate = adjoint(
                    now[0, i], now[1, i], now[2, i], now[3, i], now[4, i], gv[i], gp[i], gc[i], k, RULE
                )
                result[i] = gx
                totals[0, i] += gx
                totals[1, i] += gx * now[5, i]
                if LEARNED:
                    totals[2, i] += g_keep
                    totals[3, i] += g_gain
                    totals[4, i] += g_leak
                    totals[5, i] += g_rate
        for row in range(6 if LEARNED else 2):
            total = sums[part, group, row, channel:]
            for i in range(size):
                total[i] += totals[row, i]


def _project(part: int, start: int, stop: int, g: Any, y: Any, terms: Any, length: int, channels: int) -> None:
    for index in range(start, stop):
        group, at, size = _tile(index, length, len(terms))
        tile, inputs, channel, own = g[at : at + size], y[at : at + size], at % channels, terms[group]
        mean, scale, offset, tilt = own[0, channel:], own[1, channel:], own[2, channel:], own[3, channel:]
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
