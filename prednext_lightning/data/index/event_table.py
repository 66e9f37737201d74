"""A split's event recordings."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.data.index.cache import Index
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.media import EVENTS
from prednext_lightning.errors import VideoError
from prednext_lightning.events.info import EventInfo, Span
from prednext_lightning.events.recording import span_between
from prednext_lightning.events.sampling import sensor_size, usual_sensor


class Recording(NamedTuple):
    """One recording or a part of one, ready to read."""

    path: str
    info: EventInfo
    span: Span
    sensor: tuple[int, int]


def sensor_of_files(index: Index, inherited: str | None) -> str | None:
    """The `usual_sensor` of the indexed files."""
    return usual_sensor((EventInfo.from_bytes(info) for _, info in index.found.values()), inherited)


class EventTable(Table):
    """`sensor` is that of the files that do not state theirs."""

    medium = EVENTS

    def __init__(self, entries: Sequence[Entry], index: Index, labels: Mapping[str, int], sensor: str | None) -> None:
        self._sensor = sensor_size(sensor) if sensor else (0, 0)
        self._found: list[Span] = []
        super().__init__(entries, index, labels)
        self._spans, self._found = np.array(self._found, np.int64), []

    @property
    def durations(self) -> NDArray[np.int64]:
        """Each entry's, in microseconds."""
        return self._spans[:, 3] - self._spans[:, 2]

    def recording(self, index: int) -> Recording:
        """One entry."""
        info = EventInfo.from_bytes(self._info(index))
        return Recording(self.path(index), info, Span(*self._spans[index].tolist()), self._sensor_of(info))

    def seconds(self, index: int) -> float:
        whole = self.recording(index).info.span
        return (whole.end_time - whole.start_time + 1) / 1e6

    def _sensor_of(self, info: EventInfo) -> tuple[int, int]:
        return (info.layout.width, info.layout.height) if info.layout.width and info.layout.height else self._sensor

    def _obstacle(self, entry: Entry, info: bytes) -> str | None:
        found = EventInfo.from_bytes(info)
        width, height = self._sensor_of(found)
        if found.width > width or found.height > height:
            return (
                f"its events reach x={found.width - 1} and y={found.height - 1}, outside a sensor of {width}x{height}"
            )
        try:
            span = span_between(entry.path, found, entry.start, entry.end)
        except VideoError as error:
            return error.reason
        if span.stop <= span.first:
            return f"no event between {entry.start:g} s and {entry.end:g} s"
        self._found.append(span)
        return None
