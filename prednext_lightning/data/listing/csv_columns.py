"""What the columns of a user's CSV file mean, under the names that people give them."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from prednext_lightning.errors import InputError

PATH_NAMES = (
    *("path", "paths", "filepath", "videopath", "clippath", "relativepath", "filename", "file", "videofile"),
    *("videofilename", "videoname", "clipname", "video", "clip"),
)
_SECONDS = {"ms|msecs?|millis|milliseconds?": 0.001, "mins?|minutes?": 60.0, "|s|secs?|seconds?|h*m+ss?|hms": 1.0}
_TIME = r"(?:clip|segment|event|time|t)?(?:{})(?:time|timestamp)?(?:in)?(?P<unit>{}|frames?(?:no|number|index|idx)?)"
_NAMES = {
    "label": "(labels?|class|classes|category|action|activity|behaviou?r)(name|id)?",
    "split": "(data)?(splits?|subset|partition|set)(name)?|traintest|trainvaltest",
    "group": "(groups?|subject|participant|person|patient|animal|mouse|actor|signer)(id|name|no|number)?",
    "start": _TIME.format("start|begin|onset|from", "|".join(_SECONDS)),
    "end": _TIME.format("end|stop|finish|offset|to", "|".join(_SECONDS)),
    "duration": _TIME.format("duration|dur|length", "|".join(_SECONDS)),
}


class Column(NamedTuple):
    """A column's name in the file, and for a time, the seconds in its unit."""

    name: str
    seconds: float = 1.0


def squeezed(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def find_columns(header: Sequence[str], literal: bool) -> dict[str, Column]:
    """The column of each meaning. Its own name wins over any other, and if `literal`, no other counts."""
    names = {squeezed(name): name for name in header}
    columns = {"path": Column(next(names[name] for name in PATH_NAMES if name in names))}
    for meaning, pattern in _NAMES.items():
        if meaning == "duration" and (literal or "end" in columns or "start" not in columns):
            continue  # Then it only describes the file.
        matches = [match for name in names if (match := re.fullmatch(pattern, name))]
        if meaning in names or literal:
            matches = [match for match in matches if match[0] == meaning]
        matches = [match for match in matches if "frame" not in match[0]] or matches[:1]
        if len(matches) > 1:
            first, second, *_ = (names[match[0]] for match in matches)
            raise InputError(f"both `{first}` and `{second}` could be the {meaning}; rename one of them `{meaning}`")
        for match in matches:
            unit = match.groupdict().get("unit", "")
            seconds = next((seconds for each, seconds in _SECONDS.items() if re.fullmatch(each, unit)), None)
            if seconds is None:
                raise InputError(f"`{names[match[0]]}` counts frames; give `start` and `end` in seconds")
            columns[meaning] = Column(names[match[0]], seconds)
    # A misspelt `group` or `split` would pass for an extra column, and change the test set.
    absent = [meaning for meaning in _NAMES if meaning not in columns and meaning != "duration"]
    for name in ignored_columns(header, columns):
        if meant := difflib.get_close_matches(name.casefold(), absent, 1, 0.8):
            raise InputError(f"there is a column `{name}` but none named `{meant[0]}`; rename it")
    return columns


def ignored_columns(header: Sequence[str], columns: dict[str, Column]) -> list[str]:
    """The named columns that have no meaning here."""
    return [name for name in header if name and name not in {column.name for column in columns.values()}]
