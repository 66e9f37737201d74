"""The errors that the command line reports in one line, with no traceback."""

from collections.abc import Sequence
from pathlib import Path

NAMES_SHOWN = 5


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run cannot go on. The message says why, and the last checkpoint is still good."""


class VideoError(InputError):
    """A video or an image that cannot be read, with the `reason` apart from the `path`."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def first_names(names: Sequence[str]) -> str:
    """A few of `names`, for a message."""
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def printable(text: str) -> str:
    """`text`, with the bytes of a file name that is not UTF-8 spelled out."""
    return text.encode(errors="backslashreplace").decode()
