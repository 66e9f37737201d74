"""What the data modules of videos, images and events share: clip settings, loaders and batches."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy, replace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from prednext_lightning import distributed, specs
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Split
from prednext_lightning.data.loading.batches import evaluation_batch, upload
from prednext_lightning.data.loading.order import Visit, evaluation_loader, training_loader
from prednext_lightning.data.loading.samples import EvaluationSamples, TrainingSamples
from prednext_lightning.data.request import (
    AsksForClips,
    Calibrates,
    ClipRequest,
    DataDescription,
    EvalBatch,
    FollowsData,
    HasPast,
    Past,
    Recipe,
    Sample,
    TrainBatch,
)
from prednext_lightning.data.splits import SplitDataModule
from prednext_lightning.data.workers import loader_options
from prednext_lightning.errors import InputError
from prednext_lightning.video.sampling import evenly


class ClipDataModule[T: Table](SplitDataModule[T]):
    """Turns a data set's splits into batches of clips.

    A subclass has an attribute for each clip setting of its `recipe`, which is None unless the user gave it.

    Attributes:
        clip: After `setup`, the clip settings in force.
    """

    recipe: Recipe
    channels = 3
    clips_per_video = 1

    def __init__(
        self, root: str | Path, batch_size: int, num_workers: int | None, augmentation: Any, skip_bad_files: bool
    ) -> None:
        super().__init__(root, skip_bad_files)
        for name, count, least in ("batch_size", batch_size, 1), ("num_workers", num_workers, 0):
            if count is not None and count < least:
                raise InputError(f"--data.{name} must be at least {least}, not {count}.")
        self.batch_size = batch_size
        self.num_workers = num_workers
        self.augmentation = augmentation
        self.clip = self._resolve_clip()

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
        return evaluation_batch(loaded, self.clip)

    @abstractmethod
    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        """A square picture `[size, size, 3]` that stands for one file in a report."""

    def check_request(self) -> None:
        """Refuse, before any worker starts, a request that this data cannot serve."""

    def setup(self, stage: str, request: ClipRequest | None = None) -> None:
        """List, index and check the splits that `stage` needs.

        Args:
            stage: "fit", "validate", "test" or "predict".
            request: What the batches must hold. By default the trainer's model says.
        """
        model = self.trainer.lightning_module if self.trainer and request is None else None
        self.request = request or (model.clip_request(stage) if isinstance(model, AsksForClips) else ClipRequest())
        if model is not None:
            self.past = model.past() if isinstance(model, HasPast) else Past()
        self.clip = self._resolve_clip()
        self.check_request()
        self.open_splits(stage)
        # Now, since callbacks are set up next, and may copy the model.
        if isinstance(model, Calibrates):
            model.calibrate(self.sample)
        if stage == "fit" and isinstance(model, FollowsData):
            videos = len(self.video_ids("train"))
            model.prepare_for(DataDescription(self.classes, self.channels, self.clip, self.recipe, videos))

    def resume(self, past: Past) -> None:
        """Split and sample as the run that goes on did. Lightning reads its checkpoint only after `setup`."""
        if past.trainings and self.differs_from(past.trainings[-1]):
            self.past, self.clip = past._replace(is_resumed=True), self._resolve_clip()
            self.open_splits("fit")

    def differs_from(self, training: Mapping[str, Any]) -> bool:
        """Whether an earlier training settled otherwise what the user left open."""
        return False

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

    def split_dataloader(self, split: Split, only: Sequence[int] | None = None) -> DataLoader[Any]:
        """Each video of any split once, or `only` those at some places, sampled for evaluation."""
        samples = self.evaluation_samples(split)
        videos = max(1, self.batch_size // distributed.world_size() // samples.shape[0])
        return evaluation_loader(samples, videos, only, **self.loader_options())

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
        return Sample(
            batch["clips"][:, batch["scored"]].flatten(1, 2), torch.as_tensor(self.training_marks(split, chosen))
        )

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """On a GPU, the upload runs beside the step before it."""
        if device.type == "cuda" and isinstance(batch, dict) and "pixels" in batch:
            return upload(batch, device)
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int = 0) -> Any:
        """Make a `TrainBatch` or an `EvalBatch` from a loader's batch, on the device that holds it."""
        if "bytes_refused" in batch:
            raise InputError(
                f"There is no room for a batch of {batch['bytes_refused'] / 1e6:.0f} MB; each worker keeps up to "
                "three in shared memory. Enlarge /dev/shm (docker run --shm-size), or lower --data.num_workers or "
                "--data.batch_size."
            )
        self.note_failures(batch)
        ready = self.finish_evaluation_batch(batch) if "scored" in batch else self.finish_training_batch(batch)
        # Lightning's own cast to a "true" precision came earlier, when the clips were still uint8.
        if self.trainer and str(self.trainer.precision).endswith("true"):
            return self.trainer.precision_plugin.convert_input(ready)
        return ready

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trainer": None}

    def _resolve_clip(self) -> dict[str, Any]:
        recipe = asdict(self.recipe.clip)
        clip = specs.resolved(vars(self), self.request.clip, recipe)
        return asdict(replace(self.recipe.clip, **{name: clip.get(name) for name in recipe}))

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
