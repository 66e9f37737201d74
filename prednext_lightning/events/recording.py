"""A recording's events, checked and on a clock that only advances: all of them, or those of one stretch."""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.events.info import COUNT, LATEST, EventInfo, Span
from prednext_lightning.events.readers import FORMATS, layout_of
from prednext_lightning.events.readers.blocks import Block, Blocks, Layout
from prednext_lightning.jit import on_first_call
from prednext_lightning.video.container import reading

MAX_SIDE = 4096
_JITTER = 10_000  # microseconds by which a camera may send an event late
_LONGEST_PAUSE = 10_000_000  # across a wrap. After a longer one, the clock was more likely reset.
_NO_TIME = -(2**62)
_EVENTS_IN_A_LOOK, _ENOUGH_TO_JUDGE = 1024, 256
_CHANGED = "it has changed since it was indexed"


class Events(NamedTuple):
    """Times in microseconds on the file's own clock, and columns, rows and polarities as the file stores them."""

    t: NDArray[np.int64]
    x: NDArray[np.int16]
    y: NDArray[np.int16]
    p: NDArray[np.uint8]


def read_events(path: str | Path, start: float = 0.0, end: float = math.inf) -> Events:
    """The events from `start` up to `end`, in seconds after the first one.

    The first call on a file reads through it once. Later calls seek.
    """
    if not 0 <= start <= end or math.isinf(start):
        raise InputError(f"start and end must be seconds with 0 <= start <= end, not {start} and {end}.")
    name = str(Path(path).absolute())
    with reading(path):
        status = Path(name).stat()
    info = _remembered_probe(name, status.st_size, status.st_mtime_ns)
    first, stop, *_ = span_between(name, info, start, end)
    found: list[NDArray] = [np.empty(stop - first, kind) for kind in (np.int64, np.int16, np.int16, np.uint8)]
    for number, block in read_blocks(name, info, *blocks_with(info, COUNT, first, stop)):
        part, place = block[max(first - number, 0) : stop - number], max(number - first, 0)
        for column, values in zip(found, part.T, strict=True):
            column[place : place + len(part)] = values
    return Events(*found)


def probe(path: str) -> EventInfo:
    """Read through a file, check each event, and note where its blocks start."""
    with reading(path):
        layout = layout_of(path)
        cursors, start_time, largest = [(layout.start, 0, _NO_TIME, 0)], 0, np.zeros(2, np.int64)
        for block, offset, state in _steady_blocks(path, layout):
            largest = np.maximum(largest, _largest_coordinates(path, layout, block))
            start_time = int(block[0, 0]) if len(cursors) == 1 else start_time
            cursors.append((offset, state, int(block[-1, 0]), cursors[-1][COUNT] + len(block)))
    if len(cursors) == 1:
        raise VideoError(path, "it holds no events")
    return EventInfo(layout, int(largest[0]) + 1, int(largest[1]) + 1, start_time, np.array(cursors, np.int64))


def digest_of_start(path: str, length: int) -> bytes:
    """`length` bytes that stand for a recording's first events, in whichever format they are stored."""
    with reading(path):
        layout, first = layout_of(path), np.empty((0, 4), np.int64)
        for block, *_ in _steady_blocks(path, layout):
            if len(first := np.concatenate([first, block])[:_EVENTS_IN_A_LOOK]) == _EVENTS_IN_A_LOOK:
                break
    first[:, 0] -= first[:1, 0].copy()
    return hashlib.shake_128(first.tobytes()).digest(length)


def blocks_with(info: EventInfo, axis: int, low: int, high: int) -> tuple[int, int]:
    """The range of blocks that have events from `low` up to `high`, by their time (`LATEST`) or number (`COUNT`)."""
    if len(info.cursors) == 2:
        return 0, 1
    ends = info.cursors[1:, axis]
    first, last = ends.searchsorted([low, high - 1], "right" if axis == COUNT else "left").tolist()
    if axis == LATEST:  # Events of one time may lie on both sides of a block's end.
        last = int(ends.searchsorted(high))
    return first, min(last + 1, len(ends))


def read_blocks(path: str, info: EventInfo, first: int, stop: int) -> Iterator[tuple[int, Block]]:
    """The blocks from `first` up to `stop`, each with the number of its first event."""
    (offset, state, latest, number), *ends = info.cursors[first : stop + 1].tolist()
    blocks, period = FORMATS[info.layout.format]
    try:
        for block, _, _ in blocks(path, info.layout, offset, state) if ends else ():
            if not len(block):
                continue
            _, step = _steady(block, latest, period)
            _, _, latest, count = ends.pop(0)
            if step or number + len(block) != count or block.item(-1, 0) != latest:
                raise VideoError(path, _CHANGED)
            yield number, block
            if not ends:
                return
            number = count
    except OSError:
        with reading(path):  # Only now, since entering it takes as long as decoding a small file.
            raise
    if ends:
        raise VideoError(path, _CHANGED)


def span_between(path: str, info: EventInfo, start: float, end: float) -> Span:
    """The events from `start` up to `end`, in seconds after the first one. It reads a block at each end."""
    whole = info.span
    length = (whole.end_time - whole.start_time + 1) / 1e6
    (first, _, start_time), (stop, end_time, _) = (
        _around(path, info, whole.start_time + round(1e6 * min(each, length))) for each in (start, end)
    )
    return Span(first, stop, start_time, end_time)


def _around(path: str, info: EventInfo, time: int) -> tuple[int, int, int]:
    """How many events come before `time`, and the times of the events on either side of it."""
    whole = info.span
    if not whole.start_time < time <= whole.end_time:
        return (0, time, whole.start_time) if time <= whole.start_time else (whole.stop, whole.end_time, time)
    place, _ = blocks_with(info, LATEST, time, time + 1)
    ((number, block),) = read_blocks(path, info, place, place + 1)
    before = int(block[:, 0].searchsorted(time))
    return number + before, int(block[before - 1, 0] if before else info.cursors[place, LATEST]), int(block[before, 0])


def _steady_blocks(path: str, layout: Layout) -> Blocks:
    """The blocks that have events, from the file's start."""
    (blocks, period), latest, count = FORMATS[layout.format], _NO_TIME, 0
    for block, *cursor in blocks(path, layout, layout.start, 0):
        if len(block):
            place, step = _steady(block, latest, period)
            if step:
                raise VideoError(
                    path,
                    f"its clock steps back by {step / 1e6:g} s at event {count + place}, so it is damaged, joined from "
                    "several recordings, or not in the order of time",
                )
            latest, count = int(block[-1, 0]), count + len(block)
            yield block, cursor[0], cursor[1]


@on_first_call
def _steady(events: Block, latest: int, period: int) -> tuple[int, int]:
    """Undo wraps, and give a late event the time of the one before it. Returns where and how far a clock went back."""
    if latest == _NO_TIME:
        latest = events[0, 0]
    longest = min(period // 8, _LONGEST_PAUSE)
    wraps = latest - latest % period if period else 0
    fields, disorder = events.reshape(-1), 0
    for place in range(1, len(events)):
        disorder |= fields[np.uint64(4 * place)] - fields[np.uint64(4 * place - 4)]
    if (
        disorder >= 0
        and not wraps
        and _NO_TIME < latest <= fields[0]
        and events[-1, 0] - latest < (period or 2**62) - _JITTER
    ):
        return 0, 0
    first, lateness = min(latest, int(events[:, 0].min()) + wraps), 0.0
    for place in range(len(events)):
        time = events[place, 0] + wraps
        if period and not 0 <= time - latest < period - _JITTER:
            # Across a wrap, the nearer reading of the time is the true one.
            turns = (latest - time + period // 2) // period
            if -_JITTER <= time + turns * period - latest <= longest:
                time += turns * period
                wraps += turns * period if time >= latest else 0
        if time < latest - _JITTER or not _NO_TIME < time < -_NO_TIME:
            return place, max(latest - time, 1)
        lateness += max(latest - time, 0)
        events[place, 0] = latest = max(time, latest)
    # Small steps too are no jitter where they are large beside the whole block.
    usual = int(lateness / len(events))
    if len(events) >= _ENOUGH_TO_JUDGE and usual > (latest - first) // 10 + 1:
        return 0, usual
    return 0, 0


def _largest_coordinates(path: str, layout: Layout, block: Block) -> NDArray[np.int64]:
    width, height = (min(side, MAX_SIDE) or MAX_SIDE for side in (layout.width, layout.height))
    # As unsigned numbers, negative ones are too large.
    largest = np.array([column.max() for column in block.view(np.uint64).T[1:]])
    if (largest < (width, height, 2)).all():
        return largest[:2].astype(np.int64)
    _, x, y, p = block[(block[:, 1:].view(np.uint64) >= (width, height, 2)).any(axis=1)][0]
    if p not in (0, 1):
        raise VideoError(path, f"it has an event with the polarity {p}")
    raise VideoError(path, f"it has an event at x={x}, y={y}, outside a sensor of {width}x{height}")


@lru_cache(maxsize=256)
def _remembered_probe(path: str, size: int, modified: int) -> EventInfo:
    return probe(path)
