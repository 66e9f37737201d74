"""From the class probabilities of successive windows to segments, as they come and in constant memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Window(NamedTuple):
    """The seconds that one clip stands for, and its class probabilities."""

    start: float
    end: float
    probabilities: NDArray[np.floating]


class Stretch(NamedTuple):
    """Seconds of one class, with that class's mean probability over them."""

    start: float
    end: float
    label: int
    confidence: float


def stretches(windows: Iterable[Window], steadiness: float) -> Iterator[Stretch]:
    """The labelling whose probability, summed over time, is greatest, where each change costs `steadiness` seconds.

    This is Viterbi's algorithm. A stretch is given out once the best paths to all classes agree on it.
    """
    paths: _Paths | None = None
    for window in windows:
        if paths is not None and window.start > paths.end + 1e-6:
            yield from paths.best()
            paths = None
        paths = paths or _Paths(window.start, len(window.probabilities))
        paths.extend(window, steadiness)
        yield from paths.settled()
    if paths is not None:
        yield from paths.best()


class _Paths:
    """For each class, the best labelling so far that ends in it: its closed stretches, and the one still open."""

    def __init__(self, start: float, classes: int) -> None:
        self.end = start
        self.scores, self.masses, self.starts = np.zeros(classes), np.zeros(classes), np.full(classes, start)
        self.closed: list[tuple[Stretch, ...]] = [()] * classes

    def extend(self, window: Window, steadiness: float) -> None:
        if len(changing := np.flatnonzero(self.scores < self.scores.max() - steadiness)):
            best = self.best()
            self.scores[changing] = self.scores.max() - steadiness
            self.masses[changing], self.starts[changing] = 0, window.start
            for label in changing.tolist():
                self.closed[label] = best
        mass = window.probabilities * (window.end - window.start)
        self.scores += mass
        self.masses += mass
        self.end = window.end

    def best(self) -> tuple[Stretch, ...]:
        label = int(self.scores.argmax())
        start = float(self.starts[label])
        return *self.closed[label], Stretch(start, self.end, label, float(self.masses[label]) / (self.end - start))

    def settled(self) -> Iterator[Stretch]:
        while (first := self.closed[0][:1]) and all(each[:1] == first for each in self.closed):
            self.closed = [each[1:] for each in self.closed]
            yield first[0]
