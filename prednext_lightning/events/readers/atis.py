"""The `.bin` files of N-MNIST and N-Caltech101: 8 bits of x, 8 of y, 1 of polarity and 23 of time."""

import numpy as np

from prednext_lightning.events.readers.blocks import Block, Blocks, Format, Layout, chunks
from prednext_lightning.jit import on_first_call

_MARKER_ROW, _MARKER_STEP = 240, 2**13  # A record in this row is no event, and moves all later times on.


def _blocks(path: str, layout: Layout, offset: int, added: int) -> Blocks:
    for data, after in chunks(path, offset, 5):
        events = np.empty((len(data) // 5, 4), np.int64)
        count, added = _decode(data, events, added)
        yield events[:count], after, added


@on_first_call
def _decode(data: bytes, events: Block, added: int) -> tuple[int, int]:
    count = 0
    for record in range(len(events)):
        at = np.uint64(5 * record)
        x, y, high = data[at], data[at + np.uint64(1)], data[at + np.uint64(2)]
        if y == _MARKER_ROW:
            added += _MARKER_STEP
            continue
        time = (high & 127) << 16 | data[at + np.uint64(3)] << 8 | data[at + np.uint64(4)]
        event = events[np.uint64(count)]
        event[0], event[1], event[2], event[3] = time + added, x, y, high >> 7
        count += 1
    return count, added


FORMATS = {"bin": Format(_blocks, 2**23)}
