"""The errors that the command line reports in one line, with no traceback."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run cannot go on. The message says why, and the last checkpoint is still good."""
