"""What the index keeps of a recording, so that any part of it can be read alone."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.events.readers import FORMATS
from prednext_lightning.events.readers.blocks import Layout

_NAMES = tuple(FORMATS)
_NUMBERS = struct.Struct("<9q")
OFFSET, STATE, LATEST, COUNT = range(4)


class Span(NamedTuple):
    """The events numbered from `first` up to `stop`, with the times of the first and the last."""

    first: int
    stop: int
    start_time: int
    end_time: int


class EventInfo(NamedTuple):
    """One recording.

    Attributes:
        layout: What its header says.
        width: One more than its largest x.
        height: Likewise for y.
        start_time: That of its first event, in microseconds.
        cursors: A row before each block and one after the last: the reader's offset and state, the latest time so
            far, and the number of events so far.
    """

    layout: Layout
    width: int
    height: int
    start_time: int
    cursors: NDArray[np.int64]

    @property
    def span(self) -> Span:
        """All its events."""
        return Span(0, int(self.cursors[-1, COUNT]), self.start_time, int(self.cursors[-1, LATEST]))

    def to_bytes(self) -> bytes:
        """As the index stores it."""
        name, *layout = self.layout
        numbers = _NUMBERS.pack(_NAMES.index(str(name)), *layout, self.width, self.height, self.start_time)
        return numbers + self.cursors.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> EventInfo:
        """The inverse of `to_bytes`."""
        name, *layout, width, height, start_time = _NUMBERS.unpack_from(data)
        cursors = np.frombuffer(data, np.int64, offset=_NUMBERS.size).reshape(-1, 4)
        return cls(Layout(_NAMES[name], *layout), width, height, start_time, cursors)
