"""The errors that the command line reports in one line, with no traceback."""

from collections.abc import Sequence

NAMES_SHOWN = 5


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run cannot go on. The message says why, and the last checkpoint is still good."""


def first_names(names: Sequence[str]) -> str:
    """A few of `names`, for a message."""
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
