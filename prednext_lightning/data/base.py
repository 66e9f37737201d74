"""What the data modules of videos and of images share: splits, classes, loaders and the policy for bad files."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from copy import copy, replace
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from prednext_lightning import distributed, specs
from prednext_lightning.data.index import bad_files
from prednext_lightning.data.index.bad_files import FailureLog, with_reasons
from prednext_lightning.data.index.cache import repeated_contents
from prednext_lightning.data.index.copies import Copy, copies_across, name_copies
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.labels import require_labels
from prednext_lightning.data.loading.batches import evaluation_batch
from prednext_lightning.data.loading.order import Visit, evaluation_loader, training_loader
from prednext_lightning.data.loading.samples import EvaluationSamples, TrainingSamples
from prednext_lightning.data.media import Medium
from prednext_lightning.data.request import (
    AsksForClips,
    Calibrates,
    ClipRequest,
    DataDescription,
    EvalBatch,
    FollowsData,
    Recipe,
    Sample,
    TrainBatch,
)
from prednext_lightning.data.workers import loader_options
from prednext_lightning.errors import NAMES_SHOWN, InputError
from prednext_lightning.video.sampling import evenly


class ClipDataModule[T: Table](LightningDataModule, ABC):
    """Turns a data set's lists into batches of clips. An image counts as a video here.

    A subclass has an attribute for each clip setting of its `recipe`, which is None unless the user gave it.

    Attributes:
        classes: After `setup`, the class names that labels index; empty if there are no labels.
        clip: After `setup`, the clip settings in force.
        validation_split: After `setup`, the split that is scored during training, if any.
        copies: After `setup`, the validation and test files that have a copy among the training files.
    """

    medium: ClassVar[Medium]
    recipe: Recipe
    channels = 3
    clips_per_video = 1
    bad_share_allowed: ClassVar[float] = 0.1
    official: ClassVar[bool] = False  # whether its split is a published one, to be scored whole
    layout: ClassVar[str] = ""  # what `root` should hold, for error messages

    def __init__(
        self, root: str | Path, batch_size: int, num_workers: int | None, augmentation: Any, skip_bad_files: bool
    ) -> None:
        super().__init__()
        for name, count, least in ("batch_size", batch_size, 1), ("num_workers", num_workers, 0):
            if count is not None and count < least:
                raise InputError(f"--data.{name} must be at least {least}, not {count}.")
        self.root = Path(root).expanduser().absolute()
        self.batch_size = batch_size
        self.num_workers = num_workers
        self.augmentation = augmentation
        self.skip_bad_files = skip_bad_files

        self.request = ClipRequest()
        self.classes: list[str] = []
        self.clip = self._resolve_clip()
        self.validation_split: Split | None = None
        self.copies: list[Copy] = []
        self._description: dict[str, Any] = {}
        self._tables: dict[Split, T] = {}
        self._failures = FailureLog()

    @abstractmethod
    def read_catalogue(self) -> Catalogue:
        """List the files under `root`, without opening any."""

    @abstractmethod
    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> T:
        """The table of a split's entries, with the label of each class name."""

    @abstractmethod
    def training_samples(self) -> TrainingSamples:
        """What workers load for training."""

    @abstractmethod
    def evaluation_samples(self, split: Split) -> EvaluationSamples:
        """What workers load to evaluate a split."""

    @abstractmethod
    def finish_training_batch(self, loaded: dict[str, Any]) -> TrainBatch:
        """A loader's batch, once it is on the device, as a model receives it."""

    def finish_evaluation_batch(self, loaded: dict[str, Any]) -> EvalBatch:
        """Likewise in evaluation."""
        return evaluation_batch(loaded)

    @abstractmethod
    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        """A square picture `[size, size, 3]` that stands for one file in a report."""

    def check_request(self) -> None:
        """Refuse, before any worker starts, a request that this data cannot serve."""

    def split_to_validate(self, catalogue: Catalogue) -> Split | None:
        """The split that is scored during training. Test videos never are."""
        return "val" if "val" in catalogue.splits else None

    def repeated_contents(self, entries: Iterable[Entry]) -> Mapping[str, int]:
        """The content id, by path, of each of these files that may be a copy of another."""
        return repeated_contents(self.root, (entry.path for entry in entries), self.medium)

    def catalogue(self) -> Catalogue:
        """`read_catalogue`, once `root` is known to be there."""
        if not self.root.exists():
            raise InputError(f"{self.root} does not exist. Point --data.root at {self.layout}.")
        return self.read_catalogue()

    def setup(self, stage: str, request: ClipRequest | None = None) -> None:
        """List, index and check the splits that `stage` needs.

        Args:
            stage: "fit", "validate", "test" or "predict".
            request: What the batches must hold. By default the trainer's model says.
        """
        model = self.trainer.lightning_module if self.trainer and request is None else None
        self.request = request or (model.clip_request(stage) if isinstance(model, AsksForClips) else ClipRequest())
        self.clip = self._resolve_clip()
        self.check_request()
        self.open_splits(stage)
        # Now, since callbacks are set up next, and may copy the model.
        if isinstance(model, Calibrates):
            model.calibrate(self.sample)
        if stage == "fit" and isinstance(model, FollowsData):
            videos = len(self.video_ids("train"))
            model.prepare_for(DataDescription(self.classes, self.channels, self.clip, self.recipe, videos))

    def open_splits(self, stage: str) -> None:
        """The part of `setup` that reads the data."""
        # The catalogue is not kept: a forked worker's garbage collector would visit, and so copy, every entry.
        catalogue = self.catalogue()
        self.classes = list(catalogue.classes if self.request.classes is None else self.request.classes)
        self._description = catalogue.description
        self.validation_split = self.split_to_validate(catalogue) if self.request.labelled else None
        self._failures = FailureLog()

        lists = {split: self._checked_entries(catalogue, split) for split in self._splits_for(stage)}
        self._tables = {split: self._index(entries) for split, entries in lists.items()}
        self._check_ranks_agree()
        for split, table in self._tables.items():
            self.judge(table, split)
        named, self.copies = self.copies, copies_across(catalogue, self.repeated_contents)
        if self.copies != named:
            name_copies(self.copies, self.medium.plural, self.official)

    def train_dataloader(self) -> DataLoader[Any]:
        """Shuffled, augmented training samples."""
        return training_loader(self.training_samples(), self.batch_size, self.trainer, **self.loader_options())

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The split that is watched during training, if there is one."""
        return self.split_dataloader(self.validation_split) if self.validation_split else []

    def test_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The test videos, after the training videos if the model asked for a gallery."""
        test = self.split_dataloader("test")
        return [self.split_dataloader("train"), test] if self.request.gallery else test

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test videos."""
        return self.split_dataloader("test")

    def split_dataloader(self, split: Split) -> DataLoader[Any]:
        """Each video of any split once, sampled for evaluation."""
        samples = self.evaluation_samples(split)
        videos = max(1, self.batch_size // distributed.world_size() // samples.shape[0])
        return evaluation_loader(samples, videos, **self.loader_options())

    def sample(self, count: int) -> Sample:
        """The middle clips of `count` videos spread over the set. Where it has fewer, each gives several clips."""
        split: Split = "train" if "train" in self._tables else "test"
        videos, data = len(self.table(split)), copy(self)
        data.request = replace(self.request, test_clips=max(1, count // videos), test_frames=None)
        chosen = evenly(videos, min(count, videos))
        loaded = data.evaluation_samples(split).__getitems__([Visit(int(each), False) for each in chosen])
        batch = self.on_after_batch_transfer(loaded)
        if not batch["scored"].any():
            raise InputError(f"No file of {self.root} could be read.")
        return Sample(batch["clips"][:, batch["scored"]].flatten(1, 2), torch.as_tensor(self.video_ids(split)[chosen]))

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        """Make a `TrainBatch` or an `EvalBatch` from a loader's batch, on the device that holds it."""
        if "bytes_refused" in batch:
            raise InputError(
                f"There is no room for a batch of {batch['bytes_refused'] / 1e6:.0f} MB; each worker keeps up to "
                "three in shared memory. Enlarge /dev/shm (docker run --shm-size), or lower --data.num_workers or "
                "--data.batch_size."
            )
        ready: Any
        if "scored" in batch:
            self._failures.note_evaluation(batch)
            ready = self.finish_evaluation_batch(batch)
        else:
            self._failures.note_training(batch, len(self.table("train")))
            ready = self.finish_training_batch(batch)
        # Lightning's own cast to a "true" precision came earlier, when the clips were still uint8.
        if self.trainer and str(self.trainer.precision).endswith("true"):
            return self.trainer.precision_plugin.convert_input(ready)
        return ready

    def table(self, split: Split) -> T:
        """A split's usable videos, in the order of an `EvalBatch`'s `index`. It is indexed now if `setup` did not."""
        if split not in self._tables:
            table = self._index(self._checked_entries(self.catalogue(), split))
            self.judge(table, split)
            self._tables[split] = table
        return self._tables[split]

    def judge(self, table: T, split: Split) -> None:
        """Name a split's bad files, and raise if a run may not go on without them."""
        bad_files.judge_split(table, split, 1 if self.skip_bad_files else self.bad_share_allowed, self.root)

    def video_ids(self, split: Split) -> NDArray[np.int64]:
        """`[N, 2]` identities, by content and by official name. Two videos are the same if they share either."""
        return self.table(split).ids

    def seen_in_test(self, known: NDArray[np.int64]) -> int:
        """How many test videos have an identity among `known`, but for the copies that an official split has itself."""
        ids = self.video_ids("test")
        excused = [each.identity for each in self.copies if self.official]
        return int((np.isin(ids, known) & ~np.isin(ids, excused)).any(axis=1).sum())

    def summary(self) -> dict[str, Any]:
        """Plain values that say which videos a result stands on."""
        splits = {}
        for split, table in self._tables.items():
            failed = [(table.path(index), "failed in evaluation") for index in sorted(self._failures.unscored[split])]
            left_out = [*failed, *table.left_out]
            first = with_reasons(left_out[:NAMES_SHOWN])
            splits[split] = {"listed": table.listed, "left_out": len(left_out), "first_left_out": first}
        return {"name": type(self).__name__, **self._description, "splits": splits}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trainer": None}

    def _resolve_clip(self) -> dict[str, Any]:
        recipe = asdict(self.recipe.clip)
        clip = specs.resolved(vars(self), self.request.clip, recipe)
        return asdict(replace(self.recipe.clip, **{name: clip.get(name) for name in recipe}))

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

    def loader_options(self) -> dict[str, Any]:
        """The workers and the memory that suit the device."""
        if self.trainer is None:
            ranks, device = distributed.world_size(), "cuda" if torch.cuda.is_available() else "cpu"
        else:
            ranks, device = self.trainer.num_devices, self.trainer.strategy.root_device.type
        return loader_options(self.num_workers, ranks, device)


def clip_data(trainer: Trainer | None) -> ClipDataModule[Any] | None:
    """The trainer's data module if it is one of ours, which can name its videos, classes and clips."""
    data = trainer and trainer.datamodule  # type: ignore[attr-defined]
    return data if isinstance(data, ClipDataModule) else None
