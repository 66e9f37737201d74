"""Many byte strings in two arrays.

A forked worker that reads a list of Python objects writes their reference counts, and so copies the list page by page
over an epoch. Arrays stay shared.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Packed(NamedTuple):
    """String i is `data[bounds[i]:bounds[i + 1]]`."""

    data: NDArray[np.uint8]
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> Self:
        """Pack `strings`."""
        return cls(np.frombuffer(b"".join(strings), np.uint8), np.cumsum([0, *map(len, strings)], dtype=np.int64))

    def get(self, index: int) -> bytes:
        """One string."""
        return self.data[self.bounds[index] : self.bounds[index + 1]].tobytes()

    def strings(self) -> Iterator[bytes]:
        """All of them."""
        data = self.data.tobytes()
        return (data[start:end] for start, end in pairwise(self.bounds.tolist()))
