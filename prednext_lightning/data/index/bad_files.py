"""The policy for files that are missing or cannot be read, before a run and during it."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from prednext_lightning import distributed
from prednext_lightning.data.index.table import Table, VideoTable
from prednext_lightning.data.listing.catalogue import Split
from prednext_lightning.data.listing.files import unpacking_advice
from prednext_lightning.data.media import IMAGES
from prednext_lightning.errors import InputError, first_names, printable
from prednext_lightning.metrics.lagged import Agreement
from prednext_lightning.video import decord_backend

log = logging.getLogger(__name__)

ATTEMPTS = 10
# Joins a sample's failures, each a path and its reason, into one string that collates. No path holds it.
SEPARATOR = "\0"
_FEWEST_FAILURES_ALLOWED, _SHARE_OF_FAILURES_ALLOWED = 10, 0.01


def with_reasons(files: Iterable[tuple[str, str]]) -> list[str]:
    """`path (reason)` for each file, as text that can be printed even if the name is not UTF-8."""
    return [printable(f"{path} ({reason})") for path, reason in files]


def judge_split(table: Table, split: Split, share_allowed: float, root: Path) -> None:
    """Name what a split left out, and refuse it if that is more than `share_allowed` of what it lists."""
    bad = len(table.left_out)
    if not bad:
        return
    names = first_names(with_reasons((path.removeprefix(f"{root}/"), reason) for path, reason in table.left_out))
    finding = f"{bad} of the {table.listed} {split} {table.medium.plural} of {root} are missing or unreadable: {names}."
    if bad == table.listed:
        raise InputError(f"{finding} Check --data.root.{unpacking_advice(root)}")
    if bad > share_allowed * table.listed:
        listing = " `prednext check` lists them all." if table.medium is not IMAGES else ""
        raise InputError(
            f"{finding}{listing} Fetch them again, or pass --data.skip_bad_files true to go "
            f"on without them.{unpacking_advice(root)}"
        )
    if distributed.rank() == 0:
        log.warning("%s Going on without them.", finding)


def judge_losses(table: Table, split: Split, unscored: set[int], share_allowed: float) -> None:
    """Stop a test once the files that failed on the way take a split past the limit that held before it."""
    lost = len(table.left_out) + len(unscored)
    if unscored and lost > share_allowed * table.listed:
        raise InputError(
            f"{lost} of the {table.listed} {split} {table.medium.plural} are lost, too many for a score. These "
            f"failed during the test: {first_names([table.path(index) for index in sorted(unscored)])}. Fetch them "
            "again, or pass --data.skip_bad_files true to score the rest."
        )


def refuse_what_decord_cannot_read(table: VideoTable) -> None:
    """These files are good, so leaving them out would change the data set for no reason but the backend."""
    obstacles = ((index, decord_backend.obstacle(table.info(index))) for index in range(len(table)))
    if refused := with_reasons((table.path(index), reason) for index, reason in obstacles if reason):
        raise InputError(f"decord is not exact on {first_names(refused)}. {decord_backend.CURE}.")


class FailureLog:
    """Files that failed after they were indexed. Every rank passes each of its batches through here.

    Attributes:
        reasons: Why each file failed on this rank.
        unscored: The places in each split of the videos that failed in evaluation, on any rank.
    """

    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}
        self.unscored: dict[Split, set[int]] = defaultdict(set)
        self._must_stop, self._limit = Agreement(), _FEWEST_FAILURES_ALLOWED

    def note_evaluation(self, batch: dict[str, Any]) -> None:
        """Log and count the batch's failures."""
        self._note(batch["failed"], "is not scored")
        failed = torch.tensor([bool(report) for report in batch["failed"]], device=batch["index"].device)
        places = distributed.gather(batch["index"].where(failed, -1))
        self.unscored[batch["split"][0]] |= set(places.tolist()) - {-1}

    def note_training(self, batch: dict[str, Any], videos: int) -> None:
        """Log the batch's failures. If there have been too many on any rank, all ranks stop together."""
        self._note(batch["failed"], "another takes its place")
        self._limit = max(_FEWEST_FAILURES_ALLOWED, int(_SHARE_OF_FAILURES_ALLOWED * videos))
        must_stop = not batch["loaded"].all() or len(self.reasons) > self._limit
        self._stop_on(self._must_stop.on([int(must_stop)], batch["pixels"].device))

    def confirm(self) -> None:
        """Several GPUs learn of a stop one step late, so call this before saving."""
        self._stop_on(self._must_stop.outstanding())

    def _stop_on(self, flags: list[int]) -> None:
        if any(flags):
            names = first_names(with_reasons(self.reasons.items())) or "see the other ranks"
            raise InputError(
                f"Too many files failed during training (over {self._limit}, or {ATTEMPTS} draws in a row): {names}. "
                "Check that the data is still in place."
            )

    def _note(self, reports: Iterable[str], outcome: str) -> None:
        for report in filter(None, reports):
            parts = report.split(SEPARATOR)
            for path, reason in zip(parts[::2], parts[1::2], strict=True):
                if path not in self.reasons:
                    log.warning("%s failed (%s), and %s.", path, reason, outcome)
                self.reasons[path] = reason
