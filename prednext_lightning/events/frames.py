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
    times = events[:, 0]
    for clip in range(clips):
        start, step, end = windows[clip]
        xx, xy, x0, yx, yy, y0, swaps, dropped, salt = views[clip]
        swap, threshold, mixer = int(swaps), np.uint64(dropped * 2**16), np.uint64(salt * 2**53)
        # Where pixels fall on whole cells, an event's place within its pixel cannot matter.
        is_aligned = xx == yy == 1 and xy == yx == dropped == 0 and x0 == int(x0) and y0 == int(y0)
        left, top = int(x0), int(y0)
        for frame in range(frames):
            low = min(start + frame * step, end)
            high = end if frame == frames - 1 else min(low + step, end)
            first = low - number if by_count else np.searchsorted(times, low)
            stop = high - number if by_count else np.searchsorted(times, high)
            cells = out[clip, frame].reshape(-1)
            for place in range(max(first, 0), min(stop, len(events))):
                event = events[np.uint64(place)]
                x, y = event[1], event[2]
                if is_aligned:
                    column, row = x + left, y + top
                else:
                    # A hash of the event places it within its pixel, or any scaling would leave a grid in the counts.
                    noise = (np.uint64(event[0] << 24 ^ y << 12 ^ x) ^ mixer) * np.uint64(0x9E3779B97F4A7C15)
                    noise = (noise ^ noise >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
                    u = x + (np.int64(noise >> np.uint64(48)) + 0.5) / 2**16
                    v = y + (np.int64(noise >> np.uint64(32) & np.uint64(0xFFFF)) + 0.5) / 2**16
                    column, row = int(xx * u + xy * v + x0 + 1) - 1, int(yx * u + yy * v + y0 + 1) - 1
                    column = column if noise >> np.uint64(16) & np.uint64(0xFFFF) >= threshold else -1
                inside = (np.uint64(column) < np.uint64(size)) & (np.uint64(row) < np.uint64(size))
                cell = np.uint64(((row * size + column) * 2 + ((event[3] ^ swap) & 1)) * inside)
                cells[cell] += inside & (cells[cell] < MOST_IN_A_CELL)


def as_picture(counts: NDArray[Any]) -> NDArray[np.uint8]:
    """Counts `[H, W, 2]` as RGB: the first polarity blue and the second red, saturated at a busy pixel's count."""
    total = counts.sum(axis=-1, keepdims=True, dtype=np.float64)
    strength = np.sqrt((total / np.percentile(total[total > 0] if total.any() else 1, 90)).clip(max=1))
    colour = _OFF + (_ON - _OFF) * counts[..., 1:] / total.clip(min=1)
    return (_GREY + (colour - _GREY) * strength).round().astype(np.uint8)
