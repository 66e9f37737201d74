"""Where a run's files lie, and the rule that keeps one run from overwriting another."""

import os
import re
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from prednext_lightning.errors import InputError
from prednext_lightning.formats.run_files import LAST, METRICS
from prednext_lightning.formats.sources import checkpoint_file

_RUNS = Path("runs")


def default_folder(name: str, latest: bool = False) -> Path:
    """The next of `runs/NAME`, `runs/NAME-2`, ... after the highest, or with `latest` the highest that holds a run."""
    name = name or "run"
    # Some file systems ignore case.
    matches = (re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", each.name, re.IGNORECASE) for each in _RUNS.glob("*"))
    taken = {_RUNS / match[0]: int(match[1] or 1) for match in matches if match}
    if latest and taken:  # A command that was refused leaves a folder with no run in it.
        return max(taken, key=lambda each: ((each / LAST).exists() or (each / METRICS).exists(), taken[each]))
    return _RUNS / (f"{name}-{max(taken.values()) + 1}" if taken else name)


def claim_folder(name: str) -> Path:
    """Create `default_folder(name)`. Commands that start together each get their own."""
    _RUNS.mkdir(exist_ok=True)
    while True:
        with suppress(FileExistsError):
            (folder := default_folder(name)).mkdir()
            return folder


def holding(folder: Path) -> AbstractContextManager[object]:
    """Lock the folder against other fits, until the end of a `with` block. The lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / ".fit.lock", blocking=False).acquire()
    except Timeout:
        raise InputError(
            f"Another fit is running in {folder}. Give this one another --trainer.default_root_dir."
        ) from None


def folder_of(checkpoint: str | Path | None) -> Path | None:
    """The run folder whose last checkpoint this is, if it is one and can be written to."""
    if checkpoint is None or Path(checkpoint).parts[-2:] != LAST.parts or not Path(checkpoint).is_file():
        return None
    folder = Path(checkpoint).parent.parent
    return folder if os.access(folder, os.W_OK) else None


def resolve_checkpoint(folder: Path, ckpt_path: str | Path | None, fitting: bool) -> Path | None:
    """The file that `ckpt_path` means. To a fit, "last" means none until the run has saved one."""
    if ckpt_path == "best":
        raise InputError("No best epoch is chosen, since choosing it on test videos would leak. Use --ckpt_path last.")
    if ckpt_path == "last":
        return folder / LAST if (folder / LAST).exists() or not fitting else None
    return None if ckpt_path is None else Path(ckpt_path) if fitting else checkpoint_file(ckpt_path)


def refuse_used(folder: Path, checkpoint: Path | None, may_restart: bool) -> None:
    """Let a fit write only into an unused folder, or into that of the run which it continues.

    With `may_restart`, a run that died before its first checkpoint starts again in its own folder.
    """
    last = folder / LAST
    if checkpoint is not None and last.exists() and last.samefile(checkpoint):
        return
    if any(last.parent.glob("*.ckpt")) or ((folder / METRICS).exists() and not may_restart):
        raise InputError(
            f"{folder} holds an earlier run, which this one would overwrite. Continue that run with "
            "--ckpt_path last, or give this one another --trainer.default_root_dir."
        )
