"""The Triton kernels. Tensors are contiguous `[T, groups, rows, channels]`, and tables are those of `plain.py`.

A program works on blocks of `ROWS` by `COLUMNS`; the grid's axes are rows, channels and groups.
Offsets are 64-bit, so a tensor may have more than 2³¹ elements. There are no atomics, so results repeat exactly.
"""

# Triton reads these annotations itself, and knows none for a pointer, a block or a growing tuple.
# mypy: disable-error-code="no-untyped-def, assignment, var-annotated"

import triton
import triton.language as tl

from prednext_lightning.jit import rebind
from prednext_lightning.neurons import recurrence
from prednext_lightning.neurons.kernels import plain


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

MEAN, VARIANCE, COUNT, SCALE, BIAS, INVERSE_STD = map(tl.constexpr, range(plain.LINES))
LINES = tl.constexpr(plain.LINES)


@triton.jit
def _channels(COLUMNS: tl.constexpr):
    return tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _block(index, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The rows of block number `index`, its offsets at the first time step, and its mask."""
    row, channel = tl.cast(index, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], _channels(COLUMNS)
    at = (tl.program_id(2).to(tl.int64) * rows + row) * channels + channel
    return row, at, (row < rows) & (channel < channels)


@triton.jit
def _step_size(rows, channels):
    return tl.num_programs(2).to(tl.int64) * rows * channels


@triton.jit
def _block_in_time(index, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """The offsets and mask of block number `index`, where the blocks of all time steps are counted."""
    blocks = tl.cdiv(rows, ROWS)
    _row, at, mask = _block(index % blocks, rows, channels, ROWS, COLUMNS)
    return at + index // blocks * _step_size(rows, channels), mask


@triton.jit
def _line(table, line, lines, channels, COLUMNS: tl.constexpr):
    """`table[group, line]`."""
    channel = _channels(COLUMNS)
    return tl.load(table + (tl.program_id(2) * lines + line) * channels + channel, channel < channels, 0)


@triton.jit
def _affine(table, channels, COLUMNS: tl.constexpr):
    mean, scale = _line(table, MEAN, LINES, channels, COLUMNS), _line(table, SCALE, LINES, channels, COLUMNS)
    return mean, scale, _line(table, BIAS, LINES, channels, COLUMNS)


@triton.jit
def _store_lines(parts, values, LENGTH: tl.constexpr, channels, COLUMNS: tl.constexpr):
    """Write `values` to `parts[program, group]`."""
    channel, part = _channels(COLUMNS), tl.program_id(0) * tl.num_programs(2) + tl.program_id(2)
    for line in tl.static_range(LENGTH):
        tl.store(parts + (part * LENGTH + line) * channels + channel, values[line], channel < channels)


@triton.jit
def _total(values):
    return tl.sum(values, 0)[None, :]


@triton.jit
def _coefficients(k):
    keep, gain, leak, rate, threshold = tl.load(k), tl.load(k + 1), tl.load(k + 2), tl.load(k + 3), tl.load(k + 4)
    return keep, gain, leak, rate, threshold, tl.load(k + 5), tl.load(k + 6), tl.load(k + 7), tl.load(k + 8)


@triton.jit
def _current(y, before, at, mask, affine):
    """The neurons' input, and `y - mean`."""
    mean, scale, bias = affine
    centred = tl.load(y + at, mask, 0).to(mean.dtype) - mean
    x = centred * scale + bias
    if before is not None:
        x += tl.load(before + at, mask, 0).to(mean.dtype)
    return x, centred


@triton.jit
def moments(y, parts, steps, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    channel, blocks = _channels(COLUMNS), tl.cdiv(rows, ROWS)
    pivot = tl.load(y + tl.program_id(2).to(tl.int64) * rows * channels + channel, channel < channels, 0)
    pivot = pivot.to(tl.float64 if y.dtype.element_ty == tl.float64 else tl.float32)
    first = tl.zeros((ROWS, COLUMNS), pivot.dtype)
    second, count = first, tl.zeros((1, COLUMNS), tl.int32)
    for index in range(tl.program_id(0), steps * blocks, tl.num_programs(0)):
        at, mask = _block_in_time(index, rows, channels, ROWS, COLUMNS)
        d = tl.where(mask, tl.load(y + at, mask, 0).to(pivot.dtype) - pivot, 0)
        first += d
        second += d * d
        count += tl.minimum(rows - index % blocks * ROWS, ROWS).to(tl.int32)
    shift = _total(first).to(tl.float64) / count
    variance = _total(second).to(tl.float64) / count - shift * shift
    _store_lines(parts, (pivot + shift, variance, count), 3, channels, COLUMNS)


@triton.jit
def merge(
    parts, table, weight, bias, running_mean, running_var, batches, numbers, length, channels,
    CUMULATIVE: tl.constexpr, GROUPS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    channel = _channels(COLUMNS)
    inside, momentum, eps = channel < channels, tl.load(numbers), tl.load(numbers + 1)
    if running_mean is not None:
        tracked_mean = tl.load(running_mean + channel, inside, 0).to(tl.float64)
        tracked_var = tl.load(running_var + channel, inside, 0).to(tl.float64)
    for group in tl.static_range(GROUPS):
        pivot = tl.load(parts + 3 * group * channels + channel, inside, 0).to(tl.float64)
        counts = tl.zeros((ROWS, COLUMNS), tl.float64)
        first, second = counts, counts
        for start in range(0, length, ROWS):
            part = start + tl.arange(0, ROWS)[:, None]
            at, mask = parts + 3 * (part * GROUPS + group) * channels + channel, (part < length) & inside
            d, n = tl.load(at, mask, 0) - pivot, tl.load(at + COUNT * channels, mask, 0)
            counts += n
            first += n * d
            second += n * (tl.load(at + VARIANCE * channels, mask, 0) + d * d)
        count = tl.where(inside, _total(counts), 2)
        shift = _total(first) / count
        mean, variance = pivot + shift, tl.maximum(_total(second) / count - shift * shift, 0)
        inverse_std = 1 / tl.sqrt(variance + eps)
        scale = inverse_std if weight is None else inverse_std * tl.load(weight + channel, inside, 0)
        offset = tl.zeros_like(scale) if bias is None else tl.load(bias + channel, inside, 0)
        values = mean, variance, count, scale, offset, inverse_std
        for line in tl.static_range(LINES):
            tl.store(table + (group * LINES + line) * channels + channel, values[line], inside)
        if running_mean is not None:
            share = 1 / (tl.load(batches) - GROUPS + 1 + group).to(tl.float64) if CUMULATIVE else momentum
            tracked_mean += share * (mean - tracked_mean)
            tracked_var += share * (variance * count / (count - 1) - tracked_var)
    if running_mean is not None:
        tl.debug_barrier()  # several threads hold each channel, and all must have read it
        tl.store(running_mean + channel, tracked_mean, inside)
        tl.store(running_var + channel, tracked_var, inside)
        if not CUMULATIVE:
            tl.store(batches + channel, tl.load(batches + channel, channel == 0) + GROUPS, channel == 0)


@triton.jit
def forward(
    y, before, after, out, compact, first_v, first_p, first_c, last_v, last_p, last_c, table, numbers, steps, rows,
    channels, RULE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    _row, at, mask = _block(tl.program_id(0), rows, channels, ROWS, COLUMNS)
    affine, k = _affine(table, channels, COLUMNS), _coefficients(numbers)
    v = tl.zeros((ROWS, COLUMNS), table.dtype.element_ty)
    p, c = v, v
    if first_v is not None:
        v = tl.load(first_v + at, mask, 0)
    if first_p is not None:
        p = tl.load(first_p + at, mask, 0)
    if first_c is not None:
        c = tl.load(first_c + at, mask, 0)
    for t in range(steps):
        now = at + t * _step_size(rows, channels)
        x, _centred = _current(y, before, now, mask, affine)
        s, v, p, c = step(x, v, p, c, k, RULE)
        if after is not None:
            s += tl.load(after + now, mask, 0).to(s.dtype)
        if out is not None:
            tl.store(out + now, s, mask)
        tl.store(compact + now, s.to(tl.uint8), mask)
    if last_v is not None:
        tl.store(last_v + at, v, mask)
    if last_p is not None:
        tl.store(last_p + at, p, mask)
    if last_c is not None:
        tl.store(last_c + at, c, mask)


@triton.jit
def backward(
    grad, y, before, g, table, numbers, history, sums, steps, rows, channels,
    RULE: tl.constexpr, LEARNED: tl.constexpr, CHUNK: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Replays `CHUNK` time steps at once in registers, which also lets all their loads be under way together.

    Only the state between two chunks goes to memory, in the program's own part of `history`.
    """
    affine, k = _affine(table, channels, COLUMNS), _coefficients(numbers)
    size: tl.constexpr = ROWS * COLUMNS
    chunks, step_size = tl.cdiv(steps, CHUNK), _step_size(rows, channels)
    program = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(2) + tl.program_id(2)
    states = history + program.to(tl.int64) * chunks * 3 * size
    states += tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    zero = tl.zeros((ROWS, COLUMNS), table.dtype.element_ty)
    sum_g, sum_tilt, sum_keep, sum_gain, sum_leak, sum_rate = zero, zero, zero, zero, zero, zero
    for index in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        _row, at, mask = _block(index, rows, channels, ROWS, COLUMNS)
        v, p, c = zero, zero, zero
        for chunk in range(1, chunks):
            for t in tl.static_range(CHUNK):
                x, centred = _current(y, before, at + ((chunk - 1) * CHUNK + t) * step_size, mask, affine)
                _s, v, p, c = step(x, v, p, c, k, RULE)
            tl.store(states + 3 * chunk * size, v)
            if RULE.self_prediction:
                tl.store(states + (3 * chunk + 1) * size, p)
            if RULE.complementary:
                tl.store(states + (3 * chunk + 2) * size, c)
        tl.debug_barrier()  # another thread may load what this one stored
        gv, gp, gc = zero, zero, zero
        for back in range(chunks):
            last = chunks - 1 - back
            first = tl.full((ROWS, COLUMNS), last * CHUNK, tl.int32)  # the interpreter takes no scalar as a mask
            v = tl.load(states + 3 * last * size, first > 0, 0)
            if RULE.self_prediction:
                p = tl.load(states + (3 * last + 1) * size, first > 0, 0)
            if RULE.complementary:
                c = tl.load(states + (3 * last + 2) * size, first > 0, 0)
            replayed = ()
            for t in tl.static_range(CHUNK):
                now, inside = at + (last * CHUNK + t) * step_size, mask & (first + t < steps)
                x, centred = _current(y, before, now, inside, affine)
                # Outside the mask `grad` is 0, which makes every gradient 0 there.
                replayed = replayed + ((x, centred, v, p, c, tl.load(grad + now, inside, 0)),)  # noqa: RUF005
                _s, v, p, c = step(x, v, p, c, k, RULE)
            for t in tl.static_range(CHUNK - 1, -1, -1):
                x, centred, v, p, c, gs = replayed[t]
                gx, gv, gp, gc, g_keep, g_gain, g_leak, g_rate = adjoint(
                    x, v, p, c, gs.to(x.dtype), gv, gp, gc, k, RULE
                )
                tl.store(g + at + (last * CHUNK + t) * step_size, gx, mask & (first + t < steps))
                sum_g += gx
                sum_tilt += gx * centred
                if LEARNED:
                    sum_keep += g_keep
                    sum_gain += g_gain
                    sum_leak += g_leak
                    sum_rate += g_rate
        tl.debug_barrier()
    totals = _total(sum_g), _total(sum_tilt) * _line(table, INVERSE_STD, LINES, channels, COLUMNS)
    if LEARNED:
        totals = totals + (_total(sum_keep), _total(sum_gain), _total(sum_leak), _total(sum_rate))  # noqa: RUF005
    _store_lines(sums, totals, 6 if LEARNED else 2, channels, COLUMNS)


@triton.jit
def normalise(y, out, table, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at, mask = _block_in_time(tl.program_id(0), rows, channels, ROWS, COLUMNS)
    x, _centred = _current(y, None, at, mask, _affine(table, channels, COLUMNS))
    tl.store(out + at, x, mask)


@triton.jit
def gradient_sums(g, y, table, sums, steps, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    affine = _affine(table, channels, COLUMNS)
    sum_g = tl.zeros((ROWS, COLUMNS), table.dtype.element_ty)
    sum_tilt = sum_g
    for index in range(tl.program_id(0), steps * tl.cdiv(rows, ROWS), tl.num_programs(0)):
        at, mask = _block_in_time(index, rows, channels, ROWS, COLUMNS)
        _x, centred = _current(y, None, at, mask, affine)
        gx = tl.load(g + at, mask, 0).to(centred.dtype)
        sum_g += gx
        sum_tilt += gx * centred
    totals = _total(sum_g), _total(sum_tilt) * _line(table, INVERSE_STD, LINES, channels, COLUMNS)
    _store_lines(sums, totals, 2, channels, COLUMNS)


@triton.jit
def project(g, y, table, sums, rows, channels, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at, mask = _block_in_time(tl.program_id(0), rows, channels, ROWS, COLUMNS)
    mean, scale, _bias = _affine(table, channels, COLUMNS)
    share = 1 / tl.maximum(_line(table, COUNT, LINES, channels, COLUMNS), 1)
    offset = _line(sums, 0, 2, channels, COLUMNS) * share
    tilt = _line(sums, 1, 2, channels, COLUMNS) * share * _line(table, INVERSE_STD, LINES, channels, COLUMNS)
    centred = tl.load(y + at, mask, 0).to(mean.dtype) - mean
    tl.store(g + at, scale * (tl.load(g + at, mask, 0).to(mean.dtype) - offset - tilt * centred), mask)


@triton.jit
def pool(
    spikes, out, compact, winners, rows, channels,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    pixel, at, mask = _block(tl.program_id(0), rows, channels, ROWS, COLUMNS)
    down, across = (HEIGHT + 1) // 2, (WIDTH + 1) // 2
    frame, row, column = pixel // (down * across), pixel // across % down, pixel % across
    # A spike scores 16 and each later place one less, so the best score is the first maximum.
    best = tl.zeros((ROWS, COLUMNS), tl.int32)
    for place in tl.static_range(9):
        r, q = 2 * row - 1 + place // 3, 2 * column - 1 + place % 3
        inside = mask & (r >= 0) & (r < HEIGHT) & (q >= 0) & (q < WIDTH)
        source = ((frame * HEIGHT + r) * WIDTH + q) * channels + _channels(COLUMNS)
        best = tl.maximum(best, tl.where(inside, tl.load(spikes + source, inside, 0).to(tl.int32) * 16 + 8 - place, 0))
    tl.store(out + at, (best >> 4).to(tl.float32), mask)
    tl.store(compact + at, best >> 4, mask)
    tl.store(winners + at, 8 - (best & 15), mask)


@triton.jit
def unpool(
    grad, winners, g, rows, channels,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    pixel, at, mask = _block(tl.program_id(0), rows, channels, ROWS, COLUMNS)
    down, across = (HEIGHT + 1) // 2, (WIDTH + 1) // 2
    frame, r, q = pixel // (HEIGHT * WIDTH), pixel // WIDTH % HEIGHT, pixel % WIDTH
    total = tl.zeros((ROWS, COLUMNS), tl.float64 if g.dtype.element_ty == tl.float64 else tl.float32)
    for window in tl.static_range(4):
        row, column = r // 2 + window // 2, q // 2 + window % 2
        i, j = r - 2 * row + 1, q - 2 * column + 1
        inside = mask & (i >= 0) & (j >= 0) & (row < down) & (column < across)
        source = ((frame * down + row) * across + column) * channels + _channels(COLUMNS)
        won = tl.load(winners + source, inside, 0) == (3 * i + j).to(tl.int32)
        total += tl.where(won, tl.load(grad + source, inside, 0).to(total.dtype), 0)
    tl.store(g + at, total, mask)
