"""Reading lists and CSV files as people save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path

from prednext_lightning.data.listing.csv_columns import squeezed
from prednext_lightning.errors import InputError

MAX_BYTES = 2**30
_DELIMITERS = ",;\t|"
_TITLE_LINES = 20


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with any BOM dropped and any line ending made `\\n`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB for a list.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: 'CSV UTF-8').")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The stripped lines of a list with their numbers, less blank lines and `# comments`."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    kept = [(number, line) for number, line in lines if line and not line.startswith("# ")]
    if not kept:
        raise InputError(f"{path} is empty. Fetch or write it again.")
    return kept


def read_table(path: Path, *keys: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of a CSV file with their line numbers, by lower-case column name.

    The header is the first line with a column named by the first of `keys` that any has. It also shows which separator
    the file uses. Where it comes again, as in files that were joined, it names the columns from there on.
    """
    lines = io.StringIO(read_text(path))
    header_line, delimiter, columns = _find_header(path, lines, keys)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(columns) :]):
                raise csv.Error(f"it has more cells than the header; quote any cell that holds {delimiter!r}")
            if cells and _name(cells[0]) in columns and {*map(_name, cells), ""} == {*columns, ""}:
                columns = list(map(_name, cells))
            elif any(cells):
                yield header_line + rows.line_num, dict(zip(columns, chain(cells, repeat("")), strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {header_line + rows.line_num}: {error}.") from None


def _find_header(path: Path, lines: io.StringIO, keys: Sequence[str]) -> tuple[int, str, list[str]]:
    for key in keys:
        lines.seek(0)
        for number, line in zip(range(1, _TITLE_LINES + 1), lines, strict=False):
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line[:65536]], delimiter=delimiter, skipinitialspace=True), [])
                columns = list(map(_name, cells))
                if squeezed(key) in map(squeezed, columns):
                    if twice := [name for name in columns if name and columns.count(name) > 1]:
                        raise InputError(
                            f"{path}, line {number}: there are two columns named `{twice[0]}`. Rename one."
                        )
                    return number, delimiter, columns
    raise InputError(f"{path} has no column named `{keys[0]}`. Its first row should name the columns.")


def _name(cell: str) -> str:
    """A joined file may have a BOM before each header."""
    return re.sub(r"[\s-]+", "_", cell.lstrip("\ufeff").strip().lower())
