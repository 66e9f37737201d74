"""The `.bin` files of N-MNIST and N-Caltech101: 8 bits of x, 8 of y, 1 of polarity and 23 of time."""

from typing import Any

import numpy as np

from prednext_lightning.events.readers.blocks import Block, Blocks, Format, Layout, chunks
from prednext_lightning.jit import on_first_call

_MARKER_ROW, _MARKER_STEP = 240, 2**13  # A record in this row is no event, and moves all later times on.


def _blocks(path: str, layout: Layout, offset: int, added: int) -> Blocks:
    for data, after in chunks(path, offset, 5):
        events = np.empty((len(data) // 5, 4), np.int64)
        count, added = _decode(np.frombuffer(data, np.uint8), events, added)
        yield events[:count], after, added


@on_first_call
def _decode(data: Any, events: Block, added: int) -> tuple[int, int]:
    """Unsigned places spare Numba its check for negative ones."""
    fields, count, one = events.reshape(-1), 0, np.uint64(1)
    for record in range(len(events)):
        at, to = np.uint64(5 * record), np.uint64(4 * count)
        x, y, high = data[at], data[at + one], data[at + one + one]
        if y == _MARKER_ROW:
            added += _MARKER_STEP
            continue
        fields[to] = added + ((high & 127) << 16 | data[at + np.uint64(3)] << 8 | data[at + np.uint64(4)])
        fields[to + one], fields[to + np.uint64(2)], fields[to + np.uint64(3)] = x, y, high >> 7
        count += 1
    return count, added


FORMATS = {"bin": Format(_blocks, 2**23)}
