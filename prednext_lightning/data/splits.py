"""Which files a data module uses: its splits, their classes and identities, and the policy for bad files."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray

from prednext_lightning import distributed
from prednext_lightning.data.index import bad_files
from prednext_lightning.data.index.bad_files import FailureLog, with_reasons
from prednext_lightning.data.index.cache import repeated_contents
from prednext_lightning.data.index.copies import Copy, copies_across, name_copies
from prednext_lightning.data.index.parts import overlaps, part_marks
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.labels import require_labels
from prednext_lightning.data.media import VIDEOS, Medium
from prednext_lightning.data.request import ClipRequest, Past
from prednext_lightning.errors import NAMES_SHOWN, InputError


class SplitDataModule[T: Table](LightningDataModule, ABC):
    """Lists, indexes and checks a data set's splits. An image or an event recording counts as a video here.

    Attributes:
        classes: After `setup`, the class names that labels index; empty if there are no labels.
        validation_split: After `setup`, the split that is scored during training, if any.
        copies: After `setup`, the validation and test files that have a copy among the training files.
    """

    medium: ClassVar[Medium]
    bad_share_allowed: ClassVar[float] = 0.1
    official: ClassVar[bool] = False  # whether its split is a published one, to be scored whole
    layout: ClassVar[str] = ""  # what `root` should hold, for error messages

    def __init__(self, root: str | Path, skip_bad_files: bool) -> None:
        super().__init__()
        self.root = Path(root).expanduser().absolute()
        self.skip_bad_files = skip_bad_files
        self.request, self.past = ClipRequest(), Past()
        self.classes: list[str] = []
        self.validation_split: Split | None = None
        self.copies: list[Copy] = []
        self._description: dict[str, Any] = {}
        self._tables: dict[Split, T] = {}
        self._failures, self._is_scoring = FailureLog(), False

    @abstractmethod
    def read_catalogue(self) -> Catalogue:
        """List the files under `root`, without opening any."""

    @abstractmethod
    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> T:
        """The table of a split's entries, with the label of each class name."""

    def split_to_validate(self, catalogue: Catalogue) -> Split | None:
        """The split that is scored during training. Test videos never are."""
        return "val" if "val" in catalogue.splits else None

    def repeated_contents(self, entries: Iterable[Entry]) -> Mapping[str, int]:
        """The content id, by path, of each of these files that may be a copy of another."""
        return repeated_contents(self.root, (entry.path for entry in entries), self.medium)

    def copies_to_keep_together(self, entries: Iterable[Entry]) -> Mapping[str, int]:
        """A number, by path, that files share if no draw may divide them."""
        return self.repeated_contents(entries)

    def catalogue(self) -> Catalogue:
        """`read_catalogue`, once `root` is known to be there."""
        if not self.root.exists():
            raise InputError(f"{self.root} does not exist. Point --data.root at {self.layout}.")
        return self.read_catalogue()

    def open_splits(self, stage: str) -> None:
        """The part of `setup` that reads the data."""
        # The catalogue is not kept: a forked worker's garbage collector would visit, and so copy, every entry.
        catalogue = self.catalogue()
        self.classes = list(catalogue.classes if self.request.classes is None else self.request.classes)
        self._description = catalogue.description
        self.validation_split = self.split_to_validate(catalogue) if self.request.labelled else None
        self._failures, self._is_scoring = FailureLog(), stage != "fit"

        lists = {split: self._checked_entries(catalogue, split) for split in self._splits_for(stage)}
        self._tables = {split: self._index(entries) for split, entries in lists.items()}
        self._check_ranks_agree()
        for split, table in self._tables.items():
            self.judge(table, split)
        named, self.copies = self.copies, copies_across(catalogue, self.repeated_contents)
        if self.copies != named:
            name_copies(self.copies, self.medium.plural, self.official)

    def table(self, split: Split) -> T:
        """A split's usable videos, in the order of an `EvalBatch`'s `index`. It is indexed now if `setup` did not."""
        if split not in self._tables:
            table = self._index(self._checked_entries(self.catalogue(), split))
            self.judge(table, split)
            self._tables[split] = table
        return self._tables[split]

    def judge(self, table: T, split: Split) -> None:
        """Name a split's bad files, and raise if a run may not go on without them."""
        bad_files.judge_split(table, split, self._share_allowed, self.root)

    def note_failures(self, batch: dict[str, Any]) -> None:
        """Log the files that a loader's batch could not read, and raise on all ranks if there were too many."""
        if "scored" not in batch:
            self._failures.note_training(batch, len(self.table("train")))
            return
        self._failures.note_evaluation(batch)
        if self._is_scoring:
            split = batch["split"][0]
            bad_files.judge_losses(self.table(split), split, self._failures.unscored[split], self._share_allowed)

    def state_dict(self) -> dict[str, Any]:
        """Nothing, but no checkpoint is saved after a batch that could not be read."""
        self._failures.confirm()
        return {}

    def video_ids(self, split: Split) -> NDArray[np.int64]:
        """`[N, 2]` identities, by content and by official name. Two videos are the same if they share either."""
        return self.table(split).ids

    def training_marks(self, split: Split, rows: Any = slice(None)) -> NDArray[np.int64]:
        """All that a checkpoint keeps of these videos: their identities, and which stretches of a file they are."""
        ids, table = self.video_ids(split)[rows].ravel(), self._tables.get(split)
        return ids if table is None else np.concatenate([ids, part_marks(table.contents[rows], table.ranges[rows])])

    def seen_in_test(self, known: NDArray[np.int64]) -> int:
        """How many test videos show something that `known` marks, but for the copies in an official split itself."""
        ids = self.video_ids("test")
        known = np.setdiff1d(known, np.array([each.identity for each in self.copies if self.official], np.int64))
        seen = np.isin(ids, known).any(axis=1)
        if (table := self._tables.get("test")) is not None:
            seen |= overlaps(table.contents, table.ranges, np.sort(known))
        return int(seen.sum())

    def summary(self) -> dict[str, Any]:
        """Plain values that say which videos a result stands on."""
        splits = {}
        for split, table in self._tables.items():
            failed = [(table.path(index), "failed in evaluation") for index in sorted(self._failures.unscored[split])]
            left_out = [*failed, *table.left_out]
            first = with_reasons(left_out[:NAMES_SHOWN])
            splits[split] = {"listed": table.listed, "left_out": len(left_out), "first_left_out": first}
        medium = {} if self.medium is VIDEOS else {"medium": self.medium.plural}
        return {"name": type(self).__name__, **self._description, "splits": splits, **medium}

    @property
    def _share_allowed(self) -> float:
        return 1 if self.skip_bad_files else self.bad_share_allowed

    def _splits_for(self, stage: str) -> list[Split]:
        if stage == "fit":
            return ["train", self.validation_split] if self.validation_split else ["train"]
        if stage == "validate":
            return [self.validation_split or "val"]
        return ["train", "test"] if stage == "test" and self.request.gallery else ["test"]

    def _checked_entries(self, catalogue: Catalogue, split: Split) -> list[Entry]:
        entries, plural = catalogue.splits.get(split), self.medium.plural
        if not entries:
            raise InputError(f"{self.root} lists no {split} {plural}. --data.root should be {self.layout}.")
        if self.request.labelled:
            source = f"the training {plural}" if self.request.classes is None else "the checkpoint"
            require_labels(entries, f"{split} {plural}", self.classes, source)
        return entries

    def _index(self, entries: list[Entry]) -> T:
        labels = {name: label for label, name in enumerate(self.classes)}
        return self.index(entries, labels)

    def _check_ranks_agree(self) -> None:
        """Ranks with different videos would take different numbers of steps, and wait for each other for ever."""
        if self.trainer is None or distributed.world_size() == 1:
            return
        sums = [table.ids.sum() for table in self._tables.values()]
        everyone = distributed.gather(torch.tensor([sums], device=self.trainer.strategy.root_device))
        if (everyone != everyone[0]).any():
            raise InputError(
                f"The ranks see different {self.medium.plural} in {self.root}. Copy the same to every node."
            )
