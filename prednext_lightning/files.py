"""Writing files so that a crash, a full disk or a second run loses nothing."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, since a rename is atomic only within one file system.
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_keeping_earlier(path: Path, text: str) -> None:
    """Write `results.json`, say. An earlier one that differs stays as `results.1.json`, then `results.2.json`."""
    content = text.encode()
    with replacing(path) as file:
        file.write(content)
        if path.exists() and path.read_bytes() != content:
            names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
            path.rename(next(name for name in names if not name.exists()))
