"""The data module that every video data set builds on."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from prednext_lightning import distributed
from prednext_lightning.data import bad_files
from prednext_lightning.data.bad_files import NAMES_SHOWN, FailureLog, first_names, with_reasons
from prednext_lightning.data.batches import evaluation_batch, training_batch
from prednext_lightning.data.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.machine import default_workers
from prednext_lightning.data.order import evaluation_loader, training_loader
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.samples import EvaluationSamples, TrainingSamples
from prednext_lightning.data.table import VideoTable
from prednext_lightning.errors import InputError
from prednext_lightning.video.augmentation import Augmentation
from prednext_lightning.video.reader import Backend, require_backend
from prednext_lightning.video.sampling import ClipSettings

_PAPER_AUGMENTATION = Augmentation()


class VideoDataModule(LightningDataModule, ABC):
    """Turns a data set's lists into batches of clips. A subclass only says what the lists hold.

    Args:
        root: The data set's folder.
        frames: Frames in a clip. Like stride, size and fps, it defaults to the checkpoint's value in evaluation,
            and otherwise to the data set's recipe.
        stride: Distance between a clip's frames.
        size: Height and width of a clip, in pixels.
        fps: Treat every video as if it had this frame rate, so that a stride is the same time in all of them.
        batch_size: Training samples in a batch, in total over all ranks. An evaluation batch holds as many clips.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        backend: The video decoder.
        augmentation: How training views are made.
        clips_per_video: Training samples drawn from each video in an epoch.
        skip_bad_files: Go on however many listed videos are missing or unreadable. Results count them.

    Attributes:
        classes: After `setup`, the class names that labels index; empty if there are no labels.
        clip: After `setup`, the clip settings in force.
    """

    recipe: ClassVar[ClipSettings] = ClipSettings(frames=16, stride=2, size=128)
    pretrain_epochs: ClassVar[int] = 200
    finetune_epochs: ClassVar[int] = 100
    bad_share_allowed: ClassVar[float] = 0.1
    layout: ClassVar[str] = ""  # what `root` should hold, for error messages

    def __init__(
        self,
        root: str | Path,
        frames: int | None = None,
        stride: int | None = None,
        size: int | None = None,
        fps: float | None = None,
        batch_size: int = 128,
        num_workers: int | None = None,
        backend: Backend = "av",
        augmentation: Augmentation = _PAPER_AUGMENTATION,
        clips_per_video: int = 1,
        skip_bad_files: bool = False,
    ) -> None:
        super().__init__()
        counts = ("batch_size", batch_size, 1), ("clips_per_video", clips_per_video, 1), ("num_workers", num_workers, 0)
        for name, count, least in counts:
            if count is not None and count < least:
                raise InputError(f"--data.{name} must be at least {least}, not {count}.")
        self.root = Path(root).expanduser().absolute()
        self.frames, self.stride, self.size, self.fps = frames, stride, size, fps
        self.batch_size = batch_size
        self.num_workers = num_workers
        self.backend = backend
        self.augmentation = augmentation
        self.clips_per_video = clips_per_video
        self.skip_bad_files = skip_bad_files

        self.request = ClipRequest()
        self.classes: list[str] = []
        self.clip = self._resolve_clip()
        self._description: dict[str, Any] = {}
        self._validates = False
        self._tables: dict[Split, VideoTable] = {}
        self._failures = FailureLog()

    @abstractmethod
    def read_catalogue(self) -> Catalogue:
        """List the videos under `root`, without opening any."""

    def catalogue(self) -> Catalogue:
        """`read_catalogue`, once `root` and the backend are known to be there."""
        require_backend(self.backend)
        if not self.root.exists():
            raise InputError(f"{self.root} does not exist. Point --data.root at {self.layout}.")
        return self.read_catalogue()

    def setup(self, stage: str, request: ClipRequest | None = None) -> None:
        """List, index and check the splits that `stage` needs.

        Args:
            stage: "fit", "validate", "test" or "predict".
            request: What the batches must hold. By default the trainer's model says.
        """
        if request is None:
            model = self.trainer.lightning_module if self.trainer else None
            request = getattr(model, "clip_request", lambda stage: ClipRequest())(stage)
        self.request = request
        self.clip = self._resolve_clip()
        if request.next_clip_gap is not None:
            ClipSettings(**self.clip).next_clip_shift(request.next_clip_gap)  # refused here, not in a worker
        # The catalogue is not kept: a forked worker's garbage collector would visit, and so copy, every entry.
        catalogue = self.catalogue()
        self.classes = list(catalogue.classes if request.classes is None else request.classes)
        self._description = catalogue.description
        self._validates = request.labelled and "val" in catalogue.splits
        self._failures = FailureLog()

        lists = {split: self._checked_entries(catalogue, split) for split in self._splits_for(stage)}
        self._tables = {split: self._index(entries) for split, entries in lists.items()}
        self._check_ranks_agree()
        for split, table in self._tables.items():
            self.judge(table, split)

    def train_dataloader(self) -> DataLoader[Any]:
        """Shuffled, augmented views of the training videos."""
        clip, options = ClipSettings(**self.clip), self._loader_options()
        samples = TrainingSamples(
            self.table("train"), clip, self.request, self.backend, self.augmentation, self.clips_per_video
        )
        persistent = options["num_workers"] > 0
        return training_loader(samples, self.batch_size, self.trainer, persistent_workers=persistent, **options)

    def val_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The set's own validation split, if it has one and the model uses labels. Test videos are never watched."""
        return self.split_dataloader("val") if self._validates else []

    def test_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """The test videos, after the training videos if the model asked for a gallery."""
        test = self.split_dataloader("test")
        return [self.split_dataloader("train"), test] if self.request.gallery else test

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test videos."""
        return self.split_dataloader("test")

    def split_dataloader(self, split: Split) -> DataLoader[Any]:
        """Each video of any split once, sampled for evaluation."""
        samples = EvaluationSamples(self.table(split), ClipSettings(**self.clip), self.request, self.backend, split)
        videos = max(1, self.batch_size // distributed.world_size() // samples.shape[0])
        return evaluation_loader(samples, videos, **self._loader_options())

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
            ready = evaluation_batch(batch)
        else:
            self._failures.note_training(batch, len(self.table("train")))
            ready = training_batch(batch, self.clip["frames"])
        # Lightning's own cast to a "true" precision came earlier, when the clips were still uint8.
        if self.trainer and str(self.trainer.precision).endswith("true"):
            return self.trainer.precision_plugin.convert_input(ready)
        return ready

    def table(self, split: Split) -> VideoTable:
        """A split's usable videos, in the order of an `EvalBatch`'s `index`. It is indexed now if `setup` did not."""
        if split not in self._tables:
            table = self._index(self._checked_entries(self.catalogue(), split))
            self.judge(table, split)
            self._tables[split] = table
        return self._tables[split]

    def judge(self, table: VideoTable, split: Split) -> None:
        """Name a split's bad files, and raise if a run may not go on without them."""
        bad_files.judge_split(table, split, 1 if self.skip_bad_files else self.bad_share_allowed, self.root)
        if self.backend == "decord":
            bad_files.refuse_what_decord_cannot_read(table)

    def video_ids(self, split: Split) -> NDArray[np.int64]:
        """`[N, 2]` identities, by content and by official name. Two videos are the same if they share either."""
        return self.table(split).ids

    def summary(self) -> dict[str, Any]:
        """Plain values that say which videos a result stands on."""
        splits = {}
        for split, table in self._tables.items():
            failed = [(table.path(index), "failed in evaluation") for index in sorted(self._failures.unscored[split])]
            left_out = [*failed, *table.left_out]
            first = with_reasons(left_out[:NAMES_SHOWN])
            splits[split] = {"listed": table.listed, "left_out": len(left_out), "first_left_out": first}
        return {"name": type(self).__name__, **self._description, "splits": splits}

    def _resolve_clip(self) -> dict[str, Any]:
        clip = asdict(self.recipe)
        for settings in (self.request.clip or {}, {name: getattr(self, name) for name in clip}):
            clip |= {name: settings[name] for name in clip if settings.get(name) is not None}
        return asdict(ClipSettings(**clip))

    def _splits_for(self, stage: str) -> list[Split]:
        if stage == "fit":
            return ["train", "val"] if self._validates else ["train"]
        if stage == "validate":
            return ["val"]
        return ["train", "test"] if stage == "test" and self.request.gallery else ["test"]

    def _checked_entries(self, catalogue: Catalogue, split: Split) -> list[Entry]:
        entries = catalogue.splits.get(split)
        if not entries:
            raise InputError(f"{self.root} lists no {split} videos. --data.root should be {self.layout}.")
        if not self.request.labelled:
            return entries
        if unlabelled := [entry.path for entry in entries if not entry.label and Path(entry.path).exists()]:
            raise InputError(
                f"This model needs labels, but {len(unlabelled)} of the {len(entries)} {split} videos have none: "
                f"{first_names(unlabelled)}. Put every video in a folder named after its class, with two classes or "
                "more, or list the videos in a CSV with `path` and `label` columns."
            )
        if unknown := sorted({entry.label for entry in entries} - {"", *self.classes}):
            source = "the training videos" if self.request.classes is None else "the checkpoint"
            raise InputError(
                f"The {split} videos have classes that are not among those of {source} ({first_names(self.classes)}): "
                f"{first_names(unknown)}. Rename or remove them, or fine-tune on data that has them."
            )
        return entries

    def _index(self, entries: list[Entry]) -> VideoTable:
        labels = {name: label for label, name in enumerate(self.classes)}
        return VideoTable(self.root, entries, labels)

    def _check_ranks_agree(self) -> None:
        """Ranks with different videos would take different numbers of steps, and wait for each other for ever."""
        if self.trainer is None or distributed.world_size() == 1:
            return
        sums = [table.ids.sum() for table in self._tables.values()]
        everyone = distributed.gather(torch.tensor([sums], device=self.trainer.strategy.root_device))
        if (everyone != everyone[0]).any():
            raise InputError(f"The ranks see different videos in {self.root}. Run `prednext check` on each node.")

    def _loader_options(self) -> dict[str, Any]:
        if self.trainer is None:
            ranks, device = distributed.world_size(), "cuda" if torch.cuda.is_available() else "cpu"
        else:
            ranks, device = self.trainer.num_devices, self.trainer.strategy.root_device.type
        workers = default_workers(ranks, device == "cpu") if self.num_workers is None else self.num_workers
        return {
            "num_workers": workers,
            "pin_memory": device == "cuda",
            "prefetch_factor": 1 if workers >= 4 else None,  # a batch of the paper's size takes 400 MB
            "collate_fn": dict,  # `Samples` has collated already
        }
