"""A CSV file that lists videos: `path`, and any of `label`, `split`, `group`, `start` and `end`."""

import difflib
import math
import os
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from prednext_lightning.data.listing.catalogue import Entry, Split
from prednext_lightning.data.listing.files import fold
from prednext_lightning.data.listing.text import read_table
from prednext_lightning.errors import InputError

COLUMNS = ("path", "label", "split", "group", "start", "end")
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*s?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Row(NamedTuple):
    """An entry, and the split that it was put in."""

    entry: Entry
    split: Split | None


def read_video_csv(path: Path, folder: Path) -> list[Row]:
    """The rows of `path`, whose relative paths start from `folder`."""
    rows: dict[tuple[str, float, float, Split | None], Row] = {}
    spellings: dict[str, str] = {}
    for number, cells in read_table(path, "path"):
        try:
            if not rows:
                _check_columns(cells)
            row = _read_row(cells, folder)
            label = row.entry.label
            if (earlier := spellings.setdefault(_loosely(label), label)) != label:
                raise InputError(f"the label {label!r} is spelled {earlier!r} above; use one spelling")
            if rows.setdefault((row.entry.path, row.entry.start, row.entry.end, row.split), row) != row:
                raise InputError(f"{cells['path']} is listed above with another label or group; keep one row")
            if (row.split is None) != (next(iter(rows.values())).split is None):
                raise InputError("some rows have a split and others have none; fill in all or none")
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
    if not rows:
        raise InputError(f"{path} lists no videos.")
    return list(rows.values())


def _check_columns(cells: dict[str, str]) -> None:
    """A misspelt `group` or `split` would pass for an extra column, and quietly change the test set."""
    absent = [name for name in COLUMNS if name not in cells]
    for name in cells.keys() - set(COLUMNS):
        if meant := difflib.get_close_matches(name, absent, 1, 0.8):
            raise InputError(f"there is a column `{name}` but none named `{meant[0]}`; rename it")


def _read_row(cells: dict[str, str], folder: Path) -> Row:
    name, split = cells.get("path", "").replace("\\", "/"), cells.get("split", "")
    if not name:
        raise InputError("the path is empty")
    if split and fold(split) not in SPLIT_NAMES:
        raise InputError(f"the split must be train, val or test, not {split!r}")
    start, end = _seconds(cells.get("start"), 0.0), _seconds(cells.get("end"), math.inf)
    if end <= start:
        raise InputError(f"the end, {end:g} s, is not after the start, {start:g} s")
    label = unicodedata.normalize("NFC", cells.get("label", ""))
    if fold(label) in ("na", "n/a", "#n/a", "nan"):
        raise InputError(f"{label!r} could be a class or a missing label; leave the cell empty or rename the class")
    # Parts of one recording are near copies of each other, so by default they stay on one side.
    group = _loosely(cells.get("group", "")) or unicodedata.normalize("NFC", os.path.normpath(name))
    return Row(Entry(os.path.normpath(folder / name), label, "", start, end, group), SPLIT_NAMES.get(fold(split)))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name


def _seconds(text: str | None, default: float) -> float:
    if not text:
        return default
    match = _TIME.fullmatch(text)
    if not match or _THOUSANDS.fullmatch(text):
        raise InputError(f"{text!r} is not a clear time; write seconds, as 1234.5, or hours, as 0:20:34.5")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
