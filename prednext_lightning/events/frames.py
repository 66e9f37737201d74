"""From events to frames of counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.events.augmentation import View
from prednext_lightning.events.info import COUNT, LATEST, EventInfo
from prednext_lightning.events.readers.blocks import Block
from prednext_lightning.events.recording import blocks_with, read_blocks
from prednext_lightning.jit import on_first_call

MOST_IN_A_CELL = 2**15 - 1
_RUN = 256
_GREY, _OFF, _ON = np.array([245, 245, 245]), np.array([33, 102, 172]), np.array([178, 24, 43])


def fill_frames(
    out: NDArray[np.int16],
    path: str,
    info: EventInfo,
    windows: Sequence[Sequence[int]],
    views: Sequence[View],
    by_count: bool,
) -> None:
    """Count events into `out` `[K, T, H, W, 2]`. Each of K clips has a view, and a start, a frame's length and an end.

    Only the blocks that the windows touch are read, each once.
    """
    runs: list[list[int]] = []
    for first, stop in sorted({blocks_with(info, COUNT if by_count else LATEST, a, z) for a, _, z in windows}):
        if runs and first <= runs[-1][1]:
            runs[-1][1] = max(stop, runs[-1][1])
        else:
            runs.append([first, stop])
    out.fill(0)
    settings = np.array(windows, np.int64), np.array(views, np.float64), by_count
    for first, stop in runs:
        for number, block in read_blocks(path, info, first, stop):
            _count(out, block, number, *settings)


@on_first_call
def _count(out: Any, events: Block, number: int, windows: Any, views: Any, by_count: bool) -> None:
    clips, frames, size = out.shape[:3]
    times, fields, cells = events[:, 0], events.reshape(-1), out.reshape(-1)
    places, columns, rows = np.empty(_RUN, np.int32), np.empty(_RUN, np.int32), np.empty(_RUN, np.int32)
    seeds, polarities, side = np.empty(_RUN, np.uint32), np.empty(_RUN, np.int32), np.float32(size)
    for clip in range(clips):
        start, step, end = windows[clip]
        xx, xy, x0, yx, yy, y0 = views[clip, :6].astype(np.float32)
        swap, dropped, salt = int(views[clip, 6]), np.int32(views[clip, 7] * 2**10), np.uint32(views[clip, 8] * 2**31)
        # Where pixels fall on whole cells, an event's place within its pixel cannot matter.
        is_aligned = xx == yy == 1 and xy == yx == dropped == 0 and x0 == int(x0) and y0 == int(y0)
        left, top = int(x0), int(y0)
        for frame in range(frames):
            low = min(start + frame * step, end)
            high = end if frame == frames - 1 else min(low + step, end)
            first = max(low - number, 0) if by_count else np.searchsorted(times, low)
            stop = min(high - number, len(events)) if by_count else np.searchsorted(times, high)
            origin = (clip * frames + frame) * size * size * 2
            for run in range(first, stop, _RUN):
                length, own = min(_RUN, stop - run), fields[4 * run :]
                if is_aligned:
                    for i in range(length):
                        x, y = own[4 * i + 1] + left, own[4 * i + 2] + top
                        if np.uint64(x) < np.uint64(size) and np.uint64(y) < np.uint64(size):
                            cell = np.uint64(origin + (y * size + x) * 2 + ((own[4 * i + 3] ^ swap) & 1))
                            cells[cell] = min(cells[cell] + 1, MOST_IN_A_CELL)
                    continue
                # Three loops, so that the one with the arithmetic can use vector instructions.
                for i in range(length):
                    seeds[i], columns[i], rows[i] = own[4 * i], own[4 * i + 1], own[4 * i + 2]
                    polarities[i] = (own[4 * i + 3] ^ swap) & 1
                for i in range(length):
                    # A hash places an event within its pixel, or any scaling would leave a grid in the counts.
                    noise = np.uint32(seeds[i] * 0x9E3779B1 ^ rows[i] << 12 ^ columns[i] ^ salt)
                    noise = np.uint32((noise ^ noise >> 15) * 0x85EBCA6B)
                    noise = np.uint32((noise ^ noise >> 13) * 0xC2B2AE35)
                    u = np.float32(np.int32(columns[i] << 9 | noise >> 23 | 1)) * np.float32(2.0**-9)
                    v = np.float32(np.int32(rows[i] << 9 | noise >> 14 & 511 | 1)) * np.float32(2.0**-9)
                    across, down = xx * u + xy * v + x0, yx * u + yy * v + y0
                    is_kept = (
                        (min(across, down) >= 0) & (max(across, down) < side) & (np.int32(noise >> 4 & 1023) >= dropped)
                    )
                    places[i] = (
                        np.int32((np.int32(down) * size + np.int32(across)) * 2 + polarities[i]) if is_kept else -1
                    )
                for i in range(length):
                    cell = np.uint64(origin + max(places[i], 0))
                    cells[cell] = min(cells[cell] + (places[i] >= 0), MOST_IN_A_CELL)


def as_picture(counts: NDArray[Any]) -> NDArray[np.uint8]:
    """Counts `[H, W, 2]` as RGB: the first polarity blue and the second red, saturated at a busy pixel's count."""
    total = counts.sum(axis=-1, keepdims=True, dtype=np.float64)
    strength = np.sqrt((total / np.percentile(total[total > 0] if total.any() else 1, 90)).clip(max=1))
    colour = _OFF + (_ON - _OFF) * counts[..., 1:] / total.clip(min=1)
    return (_GREY + (colour - _GREY) * strength).round().astype(np.uint8)
