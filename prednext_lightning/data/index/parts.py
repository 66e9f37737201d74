"""Which stretches of a recording a model trained on, kept among its identities. These recipes must never change.

A part leaves two marks. Each has a digest in its upper 32 bits and a time in milliseconds in its lower ones: the file
with the part's start, and the file and that start with its end. So a sorted list gives back all parts of any file.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.data.listing.catalogue import digest

_LATEST = 2**32 - 1


def part_marks(contents: NDArray[np.int64], ranges: NDArray[np.float64]) -> NDArray[np.int64]:
    """The marks of those entries that are parts, given each one's content id and its start and end in seconds."""
    is_part = (ranges != [0, math.inf]).any(axis=1)
    parts = zip(contents[is_part].tolist(), _milliseconds(ranges[is_part]).tolist(), strict=True)
    marks = [(_base(content) + start, _base(content, start) + end) for content, (start, end) in parts]
    return np.array(marks, np.int64).ravel()


def overlaps(contents: NDArray[np.int64], ranges: NDArray[np.float64], known: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each entry shares some time with a whole file or a part that is among the sorted identities `known`."""
    found, times, rows_of = np.isin(contents, known), _milliseconds(ranges), defaultdict(list)
    for row, content in enumerate(contents.tolist()):
        rows_of[content].append(row)
    for content, rows in rows_of.items():
        parts = [(start, end) for start in _times(known, content) for end in _times(known, content, start)]
        if parts:
            starts, ends = np.array([(-1, -1), *parts]).T
            latest_end = np.maximum.accumulate(ends)[np.searchsorted(starts, times[rows, 1]) - 1]
            found[rows] |= latest_end > times[rows, 0]
    return found


def _times(known: NDArray[np.int64], *key: int) -> Iterator[int]:
    base = _base(*key)
    marks = known[known.searchsorted(base) : known.searchsorted(base + _LATEST, "right")]
    return (mark - base for mark in marks.tolist())


def _base(*key: int) -> int:
    return digest(":".join(map(str, ("part", *key))).encode()) & ~_LATEST


def _milliseconds(seconds: NDArray[np.float64]) -> NDArray[np.int64]:
    return (1000 * seconds).clip(0, _LATEST).round().astype(np.int64)
