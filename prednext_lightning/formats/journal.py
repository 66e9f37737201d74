"""Features that are on the disk as soon as they are computed, so that a stopped `embed` loses none."""

import shutil
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

type Key = tuple[int, float, float]  # a file's content id, and the start and the end of a stretch of it


class Journal:
    """A hidden folder beside `out`, with a file for each writer. `settings` stands for all else that decides a row."""

    def __init__(self, out: Path, settings: str, width: int) -> None:
        self.folder, self.settings = out.with_name(f".{out.name}.unfinished"), settings
        self._row = np.dtype([("content", "<i8"), ("start", "<f8"), ("end", "<f8"), ("feature", "<f4", (width,))])

    def read(self) -> dict[Key, NDArray[np.float32]]:
        """Every whole row."""
        files = self.folder.glob(f"{self.settings}-*")
        parts = (np.fromfile(file, self._row, file.stat().st_size // self._row.itemsize) for file in files)
        return {
            (int(row["content"]), float(row["start"]), float(row["end"])): row["feature"]
            for part in parts
            for row in part
            if row["content"]
        }

    def add(self, writer: int, keys: Sequence[Key], features: NDArray[np.floating]) -> None:
        """Append rows, over any half of one that a kill has left."""
        self.folder.mkdir(exist_ok=True)
        with (self.folder / f"{self.settings}-{writer}").open("ab") as file:
            file.truncate(file.tell() - file.tell() % self._row.itemsize)
            file.write(np.array([(*key, row) for key, row in zip(keys, features, strict=True)], self._row).tobytes())

    def remove(self, stored: Set[Key] | None) -> None:
        """Once all its rows are among those `stored` for good. None removes it whatever it holds."""
        if stored is None:
            shutil.rmtree(self.folder, ignore_errors=True)
        elif self.read().keys() <= stored:
            for file in self.folder.glob(f"{self.settings}-*"):
                file.unlink()
            with suppress(OSError):  # A stopped run with other settings may have files there.
                self.folder.rmdir()
