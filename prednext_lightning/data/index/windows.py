"""Cutting recordings into stretches of one length, which overlap by half."""

import math
from collections.abc import Callable, Iterator

from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Entry


def in_windows[T: Table](entries: list[Entry], index: Callable[[list[Entry]], T], window: float | None) -> T:
    """The table that `index` makes of these entries, or of their windows of so many seconds."""
    table = index(entries)
    if window is None:
        return table
    seconds = {place: table.seconds(row) for row, place in enumerate(table.places.tolist())}
    cut = (_windows(entry, seconds.get(place, math.inf), window) for place, entry in enumerate(entries))
    windows = index([each for own in cut for each in own])
    # A window with nothing in it is a pause, and no fault of its file.
    windows.left_out, windows.listed = table.left_out, len(windows) + len(table.left_out)
    return windows


def _windows(entry: Entry, seconds: float, window: float) -> Iterator[Entry]:
    """The last one ends with the entry. A file with no clock stays whole."""
    if math.isinf(seconds):
        yield entry
        return
    end = min(entry.end, seconds)
    last = max(end - window, entry.start)
    for number in range(1 + math.ceil((last - entry.start) / (window / 2) - 0.01)):
        start = min(entry.start + number * window / 2, last)
        yield entry._replace(start=round(start, 6), end=round(min(start + window, end), 6))
