"""The policy for files that are missing or cannot be read, before a run and during it."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from prednext_lightning import distributed
from prednext_lightning.data.samples import ATTEMPTS, SEPARATOR
from prednext_lightning.data.table import VideoTable
from prednext_lightning.errors import InputError

log = logging.getLogger(__name__)

NAMES_SHOWN = 5
_FEWEST_FAILURES_ALLOWED, _SHARE_OF_FAILURES_ALLOWED = 10, 0.01


def first_names(names: Sequence[str]) -> str:
    """A few of `names`, for a message."""
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def judge_split(table: VideoTable, split: str, share_allowed: float) -> None:
    """Name what a split left out, and refuse it if that is more than `share_allowed` of what it lists."""
    bad, listed = len(table.left_out), len(table) + len(table.left_out)
    if not bad:
        return
    names = first_names([f"{path} ({reason})" for path, reason in table.left_out])
    finding = f"{bad} of the {listed} {split} videos are missing or unreadable: {names}."
    if bad == listed:
        raise InputError(f"{finding} Check --data.root.")
    if bad > share_allowed * listed:
        raise InputError(
            f"{finding} `prednext check` lists them all. Fetch them again, or pass --data.skip_bad_files true to go "
            "on without them."
        )
    log.warning("%s Going on without them.", finding)


class FailureLog:
    """Files that failed after they were indexed. Each is logged once, and too many of them stop training."""

    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}

    def note(self, reports: Iterable[str], outcome: str) -> None:
        """Take in a batch's `failed` column."""
        for report in filter(None, reports):
            parts = report.split(SEPARATOR)
            for path, reason in zip(parts[::2], parts[1::2], strict=True):
                if path not in self.reasons:
                    log.warning("%s failed (%s), and %s.", path, reason, outcome)
                self.reasons[path] = reason

    def judge_training(self, loaded: dict[str, Any], videos: int) -> None:
        """Take in a training batch. All ranks call this, and all stop together."""
        self.note(loaded["failed"], "another video takes its place")
        limit = max(_FEWEST_FAILURES_ALLOWED, int(_SHARE_OF_FAILURES_ALLOWED * videos))
        must_stop = ~loaded["loaded"].all() | (len(self.reasons) > limit)
        if distributed.sum_across_ranks(must_stop.to(torch.int32)):
            names = first_names([f"{path} ({reason})" for path, reason in self.reasons.items()])
            raise InputError(
                f"Too many videos failed during training (over {limit} files, or {ATTEMPTS} draws in a row): "
                f"{names or 'see the other ranks'}. Check that the data is still in place, then run `prednext check`."
            )
