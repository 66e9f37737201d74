"""A CSV file that lists videos or event recordings: `path`, and any of `label`, `split`, `group`, `start` and `end`."""

import logging
import math
import os
import re
import unicodedata
from itertools import pairwise
from pathlib import Path

from prednext_lightning.data.listing.catalogue import SPLIT_NAMES, Entry, Row, Split
from prednext_lightning.data.listing.csv_columns import PATH_NAMES, Column, find_columns, ignored_columns
from prednext_lightning.data.listing.files import fold, words
from prednext_lightning.data.listing.text import read_table
from prednext_lightning.data.media import Medium
from prednext_lightning.errors import InputError, first_names
from prednext_lightning.files import unguarded

log = logging.getLogger(__name__)

type Lines = dict[int, dict[str, str]]  # each line's cells, by their meaning

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*s?")
_TIMES = ("start", "end", "duration")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.])\d{3}")  # or three decimals
_PLAIN_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+|[1-9]\d{0,2}([ '])\d{3}(?:\2\d{3})*")
_WHOLE_NUMBER = re.compile(r"\+?0*(\d+)(?:\.0*|,00?)?")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|count)\b.*", re.IGNORECASE)


def read_video_csv(path: Path, folder: Path, medium: Medium, literal: bool = False) -> list[Row]:
    """The rows of `path`, whose relative paths start from `folder`.

    A `literal` reading knows each column by one name, and takes each label and group as it is spelled.
    """
    columns, lines = _read_lines(path, folder, medium, literal)
    if not literal:
        _unify_numbered_labels(lines)
        _unify_groups(path, lines)
    rows: dict[tuple[str, float, float, Split | None], Row] = {}
    spellings: dict[str, str] = {}
    sides: dict[str, tuple[bool, int]] = {}
    has_decimal_commas = any(
        re.search(r",\d\d?$", cells.get(key, "")) for key in _TIMES if key in columns for cells in lines.values()
    )
    for number, cells in lines.items():
        try:
            times = {key: _seconds(cells[key], columns[key], has_decimal_commas) for key in _TIMES if cells.get(key)}
            row = _read_row(cells, times, folder)
            label = row.entry.label
            if (earlier := spellings.setdefault(_loosely(label), label)) != label:
                raise InputError(f"the label {label!r} is spelled {earlier!r} above; use one spelling")
            if rows.setdefault((row.entry.path, row.entry.start, row.entry.end, row.split), row) != row:
                raise InputError(f"{cells['path']} is listed above with another label or group; keep one row")
            if (row.split is None) != (next(iter(rows.values())).split is None):
                raise InputError("some rows have a split and others have none; fill in all or none")
            if cells.get("group"):
                trains, line = sides.setdefault(row.entry.recording, (row.split == "train", number))
                if trains != (row.split == "train"):
                    raise InputError(
                        f"the group {cells['group']!r} is on the other side of the split in line {line}, so the score "
                        f"would be too high; move it to one side, or remove the column `{columns['group'].name}`"
                    )
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
    if not rows:
        raise InputError(f"{path} lists no {medium.plural}.")
    return list(rows.values())


def _read_lines(path: Path, folder: Path, medium: Medium, literal: bool) -> tuple[dict[str, Column], Lines]:
    """The columns, and the lines that are about a video: no totals and no notes."""
    columns: dict[str, Column] = {}
    lines: Lines = {}
    for number, cells in read_table(path, *PATH_NAMES):
        if not columns:
            try:
                columns = find_columns(list(cells), literal)
            except InputError as error:
                raise InputError(f"{path}: {error}.") from None
            if ignored := ignored_columns(list(cells), columns):
                log.warning("%s: these columns are ignored: %s.", path, ", ".join(ignored))
        if cells[columns["path"].name] or not _TOTAL.fullmatch(next(filter(None, cells.values()), "")):
            lines[number] = {meaning: cells[column.name] for meaning, column in columns.items()}
    odd = {number: cells["path"] for number, cells in lines.items() if not medium.has(cells["path"])}
    are_few = 2 * len(odd) <= len(lines)
    notes = {
        number: name
        for number, name in odd.items()
        if (_TOTAL.fullmatch(name) or (are_few and not re.search(r"[/\\]|\.\w{2,4}$", name)))
        and not os.path.exists(folder / name)  # noqa: PTH110 (a long note is no error here)
    }
    if notes:
        log.warning(
            "%s: these rows name no video: %s.", path, first_names([f"{x} (line {n})" for n, x in notes.items()])
        )
    return columns, {number: cells for number, cells in lines.items() if number not in notes}


def _unify_numbered_labels(lines: Lines) -> None:
    """`1`, `1.0` and `01` are one class, under the shortest of the spellings in use."""
    labels = sorted({cells.get("label", "") for cells in lines.values()}, key=lambda label: (len(label), label))
    shortest: dict[str, str] = {}
    names = {label: shortest.setdefault(_as_number(label), label) for label in labels}
    for cells in lines.values():
        cells["label"] = names[cells.get("label", "")]


def _unify_groups(path: Path, lines: Lines) -> None:
    """Give each group one spelling. Merged cells are saved with a value in their first row only."""
    groups = [_as_number(cells.get("group", "")) for cells in lines.values()]
    are_merged = any(groups[:1]) and not all(groups) and not any(a and a == b for a, b in pairwise(groups))
    if are_merged:
        log.info("%s: an empty group is read as the one above it, as in merged cells.", path)
    spellings: dict[tuple[str, ...], str] = {}
    above = ""
    for cells, group in zip(lines.values(), groups, strict=True):
        own = group and spellings.setdefault(tuple(map(_as_number, words(group))) or (group,), group)
        cells["group"] = above = own or (above if are_merged else "")


def _read_row(cells: dict[str, str], times: dict[str, float], folder: Path) -> Row:
    name, split = cells["path"].replace("\\", "/"), cells.get("split", "")
    if not name:
        raise InputError("the path is empty")
    if split and fold(split) not in SPLIT_NAMES:
        raise InputError(f"the split must be train, val or test, not {split!r}")
    start = times.get("start", 0.0)
    end = times.get("end", round(start + times.get("duration", math.inf), 9))
    if end <= start:
        raise InputError(f"the end, {end:g} s, is not after the start, {start:g} s")
    label = unicodedata.normalize("NFC", unguarded(cells.get("label", "")))
    if fold(label) in ("na", "n/a", "#n/a", "nan"):
        raise InputError(f"{label!r} could be a class or a missing label; leave the cell empty or rename the class")
    # Parts of one recording are near copies of each other, so by default they stay on one side.
    group, own = _loosely(cells.get("group", "")), unicodedata.normalize("NFC", os.path.normpath(name))
    entry = Entry(os.path.normpath(os.path.join(folder, name)), label, "", start, end, group or own)  # noqa: PTH118
    return Row(entry, SPLIT_NAMES.get(fold(split)), "" if group else own.replace(os.sep, "/"))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name


def _as_number(text: str) -> str:
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def _seconds(text: str, column: Column, has_decimal_commas: bool) -> float:
    text = unicodedata.normalize("NFKC", text)
    unclear = _THOUSANDS.fullmatch(text)
    if grouped := _PLAIN_THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1] or grouped[2], "")
    match = _TIME.fullmatch(text)
    if not match or (unclear and (unclear[1] == "," or has_decimal_commas)):
        raise InputError(f"{text!r} is not a clear time; write seconds, as 1234.5, or hours, as 0:20:34.5")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    has_own_unit = ":" in text or text.endswith("s")
    return 3600 * hours + 60 * minutes + seconds * (1 if has_own_unit else column.seconds)
