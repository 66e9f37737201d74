"""The Triton kernels. Tensors are contiguous `[T, rows, C]`, and a program works on blocks of `ROWS` by `COLUMNS`.

Offsets are 64-bit, so a tensor may have more than 2³¹ elements. There are no atomics, so results repeat exactly.
"""

# Triton reads these annotations itself, and knows none for a pointer or a block.
# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl

from prednext_lightning.jit import rebind
from prednext_lightning.neurons import recurrence


@triton.jit
def heaviside(u):
    return (u >= 0).to(u.dtype)


@triton.jit
def floor(x):
    return tl.floor(x)


@triton.jit
def clamp(x, low, high):
    return tl.minimum(tl.maximum(x, low), high)


@triton.jit
def detach(s):
    return s


@triton.jit
def sigmoid(x):
    return 1 / (1 + tl.exp(-x))


_namespace = vars(recurrence) | {
    "tl": tl,
    "Value": tl.tensor,
    "heaviside": heaviside,
    "floor": floor,
    "clamp": clamp,
    "detach": detach,
    "sigmoid": sigmoid,
}
_namespace |= {each.__name__: triton.jit(rebind(each, _namespace)) for each in recurrence.FUNCTIONS}
step, adjoint = _namespace["step"], _namespace["adjoint"]


@triton.jit
def _block(index, rows, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The rows, channels and mask of block number `index`."""
    row = index.to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    return row, channel, (row < rows) & (channel < C)


@triton.jit
def _per_channel(table, line: tl.constexpr, channel, C: tl.constexpr):
    return tl.load(table + line * C + channel, channel < C, 0)


@triton.jit
def _store_sum(sums, line: tl.constexpr, LINES: tl.constexpr, values, channel, C: tl.constexpr):
    """Write the sum of a block's rows to `sums[program, line, channel]`."""
    tl.store(sums + (tl.program_id(0) * LINES + line) * C + channel, tl.sum(values, 0)[None, :], channel < C)


@triton.jit
def _coefficients(k):
    keep, gain, leak, rate, threshold = tl.load(k), tl.load(k + 1), tl.load(k + 2), tl.load(k + 3), tl.load(k + 4)
    return keep, gain, leak, rate, threshold, tl.load(k + 5), tl.load(k + 6), tl.load(k + 7), tl.load(k + 8)


@triton.jit
def _current(y, before, at, mask, mean, scale, bias):
    """The neurons' input, and `y - mean`."""
    centred = tl.load(y + at, mask, 0).to(mean.dtype) - mean
    x = centred * scale + bias
    if before is not None:
        x += tl.load(before + at, mask, 0).to(mean.dtype)
    return x, centred


@triton.jit
def shifted_sums(y, sums, rows, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    _, channel, _mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    pivot = _per_channel(y, 0, channel, C).to(sums.dtype.element_ty)
    first = tl.zeros((ROWS, COLUMNS), pivot.dtype)
    second = first
    for index in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        row, _channel, mask = _block(tl.cast(index, tl.int64), rows, C, ROWS, COLUMNS)
        d = tl.where(mask, tl.load(y + row * C + channel, mask, 0).to(pivot.dtype) - pivot, 0)
        first += d
        second += d * d
    _store_sum(sums, 0, 2, first, channel, C)
    _store_sum(sums, 1, 2, second, channel, C)


@triton.jit
def forward(
    y, before, after, out, compact, affine, numbers, steps, rows,
    RULE: tl.constexpr, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row, channel, mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    mean, scale = _per_channel(affine, 0, channel, C), _per_channel(affine, 1, channel, C)
    bias, k = _per_channel(affine, 2, channel, C), _coefficients(numbers)
    v = tl.zeros((ROWS, COLUMNS), mean.dtype)
    p, c = v, v
    for t in range(steps):
        at = (tl.cast(t, tl.int64) * rows + row) * C + channel
        x, _centred = _current(y, before, at, mask, mean, scale, bias)
        s, v, p, c = step(x, v, p, c, k, RULE)
        if after is not None:
            s += tl.load(after + at, mask, 0).to(s.dtype)
        if out is not None:
            tl.store(out + at, s, mask)
        tl.store(compact + at, s.to(tl.uint8), mask)


@triton.jit
def backward(
    grad, y, before, g, affine, numbers, history, sums, steps, rows,
    RULE: tl.constexpr, LEARNED: tl.constexpr, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each program replays one block at a time into its own part of `history`, `[programs, 3, T, ROWS, COLUMNS]`.

    That part is reused for every block, so it is small whatever the batch, and can stay in the L2 cache.
    """
    _, channel, _mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    mean, scale = _per_channel(affine, 0, channel, C), _per_channel(affine, 1, channel, C)
    bias, k = _per_channel(affine, 2, channel, C), _coefficients(numbers)
    size: tl.constexpr = ROWS * COLUMNS
    program = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)).to(tl.int64)
    vs = history + program * 3 * steps * size + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    ps, cs = vs + steps * size, vs + 2 * steps * size
    zero = tl.zeros((ROWS, COLUMNS), mean.dtype)
    sum_g, sum_tilt, sum_keep, sum_gain, sum_leak, sum_rate = zero, zero, zero, zero, zero, zero
    for index in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        row, _channel, mask = _block(tl.cast(index, tl.int64), rows, C, ROWS, COLUMNS)
        v, p, c = zero, zero, zero
        for t in range(steps):
            tl.store(vs + t * size, v)
            if RULE.self_prediction:
                tl.store(ps + t * size, p)
            if RULE.complementary:
                tl.store(cs + t * size, c)
            at = (tl.cast(t, tl.int64) * rows + row) * C + channel
            x, centred = _current(y, before, at, mask, mean, scale, bias)
            _s, v, p, c = step(x, v, p, c, k, RULE)
        tl.debug_barrier()  # another thread may load what this one stored
        gv, gp, gc = zero, zero, zero
        for back in range(steps):
            now = steps - 1 - back
            v = tl.load(vs + now * size)
            if RULE.self_prediction:
                p = tl.load(ps + now * size)
            if RULE.complementary:
                c = tl.load(cs + now * size)
            at = (tl.cast(now, tl.int64) * rows + row) * C + channel
            x, centred = _current(y, before, at, mask, mean, scale, bias)
            gs = tl.load(grad + at, mask, 0).to(x.dtype)  # 0 outside the mask, which makes every gradient 0 there
            gx, gv, gp, gc, g_keep, g_gain, g_leak, g_rate = adjoint(x, v, p, c, gs, gv, gp, gc, k, RULE)
            tl.store(g + at, gx, mask)
            sum_g += gx
            sum_tilt += gx * centred
            if LEARNED:
                sum_keep += g_keep
                sum_gain += g_gain
                sum_leak += g_leak
                sum_rate += g_rate
        tl.debug_barrier()
    _store_sum(sums, 0, 6, sum_g, channel, C)
    _store_sum(sums, 1, 6, sum_tilt, channel, C)
    _store_sum(sums, 2, 6, sum_keep, channel, C)
    _store_sum(sums, 3, 6, sum_gain, channel, C)
    _store_sum(sums, 4, 6, sum_leak, channel, C)
    _store_sum(sums, 5, 6, sum_rate, channel, C)


@triton.jit
def project(g, y, terms, rows, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row, channel, mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    mean, scale = _per_channel(terms, 0, channel, C), _per_channel(terms, 1, channel, C)
    offset, tilt = _per_channel(terms, 2, channel, C), _per_channel(terms, 3, channel, C)
    at = row * C + channel
    centred = tl.load(y + at, mask, 0).to(mean.dtype) - mean
    tl.store(g + at, scale * (tl.load(g + at, mask, 0).to(mean.dtype) - offset - tilt * centred), mask)


@triton.jit
def pool(
    spikes, out, compact, winners, height, width, rows, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    pixel, channel, mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    down, across = (height + 1) // 2, (width + 1) // 2
    frame, row, column = pixel // (down * across), pixel // across % down, pixel % across
    # A spike scores 16 and each later place one less, so the best score is the first maximum.
    best = tl.zeros((ROWS, COLUMNS), tl.int32)
    for place in tl.static_range(9):
        r, q = 2 * row - 1 + place // 3, 2 * column - 1 + place % 3
        inside = mask & (r >= 0) & (r < height) & (q >= 0) & (q < width)
        spike = tl.load(spikes + ((frame * height + r) * width + q) * C + channel, inside, 0).to(tl.int32)
        best = tl.maximum(best, tl.where(inside, spike * 16 + 8 - place, 0))
    at = pixel * C + channel
    tl.store(out + at, (best >> 4).to(tl.float32), mask)
    tl.store(compact + at, best >> 4, mask)
    tl.store(winners + at, 8 - (best & 15), mask)


@triton.jit
def unpool(grad, winners, g, height, width, rows, C: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    pixel, channel, mask = _block(tl.program_id(0), rows, C, ROWS, COLUMNS)
    down, across = (height + 1) // 2, (width + 1) // 2
    frame, r, q = pixel // (height * width), pixel // width % height, pixel % width
    total = tl.zeros((ROWS, COLUMNS), tl.float64 if g.dtype.element_ty == tl.float64 else tl.float32)
    for window in tl.static_range(4):
        row, column = r // 2 + window // 2, q // 2 + window % 2
        i, j = r - 2 * row + 1, q - 2 * column + 1
        inside = mask & (i >= 0) & (j >= 0) & (row < down) & (column < across)
        at = ((frame * down + row) * across + column) * C + channel
        won = tl.load(winners + at, inside, 0) == 3 * i + j
        total += tl.where(won, tl.load(grad + at, inside, 0).to(total.dtype), 0)
    tl.store(g + pixel * C + channel, total, mask)
