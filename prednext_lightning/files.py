"""Stored files: written so that a crash, a full disk or a second run loses nothing, and read by their version."""

import csv
import io
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from prednext_lightning.errors import InputError


def local_path(path: str | Path) -> Path:
    """Where to write. A URL is refused, since it would make a local folder such as `s3:`."""
    if scheme := re.match(r"([a-z][a-z0-9+]+):[/\\]", str(path), re.IGNORECASE):
        raise InputError(
            f"Cannot write to {scheme[1]}://, since safe writes need a file system's renames and locks. "
            "Give a local or a mounted path, and copy from there."
        )
    return Path(path).expanduser()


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
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def check_version(found: int, newest: int, name: str | Path) -> None:
    """Refuse a stored file whose format is newer than this release."""
    if found > newest:
        raise InputError(
            f"{name} has format version {found}, and this release reads {newest}: upgrade prednext_lightning."
        )


def refuse_overwrite(path: Path, overwrite: bool) -> None:
    """Fail now, before any long work, if the result could not or should not be written to `path`."""
    if local_path(path).is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Give another --out, or pass --overwrite true.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write into {path.parent}. Give another --out.")


def write_keeping_earlier(path: Path, text: str) -> None:
    """Write `results.json`, say. An earlier one that differs stays as `results.1.json`, then `results.2.json`."""
    content = text.encode(errors="surrogateescape")
    with replacing(path) as file:
        file.write(content)
        if path.exists() and path.read_bytes() != content:
            names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
            path.move(next(name for name in names if not name.exists()))


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    """Write a table."""
    with replacing(path) as file:
        file.write(as_csv(rows).encode(errors="surrogateescape"))


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = io.StringIO()
    csv.writer(table).writerows([_as_text(cell) for cell in row] for row in rows)
    return table.getvalue()


def time_columns(ranges: Any) -> tuple[list[str], list[list[Any]]]:
    """The names and each row's cells for starts and ends `[N, 2]`. There are none where all rows are whole files."""
    rows = ranges.tolist()
    if all(row == [0, math.inf] for row in rows):
        return [], [[] for _ in rows]
    return ["start", "end"], [[start, "" if math.isinf(end) else end] for start, end in rows]


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that `as_csv` put before it."""
    return cell[1:] if _as_text(cell[1:]) == cell != "" else cell


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
