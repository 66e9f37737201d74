"""Keep what a report needs to draw a test's features and retrieved videos, so that it needs no data and no model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from numpy.typing import NDArray

from prednext_lightning.callbacks.steps import HasResults, is_gallery
from prednext_lightning.data.base import clip_data
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.neighbours import FeatureBank
from prednext_lightning.report.examples import Sample
from prednext_lightning.video.sampling import evenly

_MAX_STEPS = 32
_NEIGHBOURS = 3
_FRAME_SIZE = 128


class Examples(Callback):
    """After a test, store a few videos' per-step features, and frames of a few queries and their nearest videos.

    The videos are evenly spaced in the test list, so every model shows the same ones and none is picked for its result.

    Args:
        classes: How many classes to take videos from.
        videos_per_class: How many videos of each.
        queries: How many retrievals to keep frames of. With 0, a run's folder holds no picture from the data.
    """

    def __init__(self, classes: int = 8, videos_per_class: int = 6, queries: int = 6) -> None:
        if classes < 1 or videos_per_class < 1 or queries < 0:
            raise InputError(
                f"Need classes >= 1, videos_per_class >= 1 and queries >= 0: got {classes}, {videos_per_class} and "
                f"{queries}."
            )
        self.classes = classes
        self.videos_per_class = videos_per_class
        self.queries = queries
        self._chosen: NDArray[np.int64] | None = None
        self._bank: FeatureBank | None = None

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._chosen = self._bank = None
        if (data := clip_data(trainer)) and isinstance(pl_module, HasResults) and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            labels = data.table("test").labels
            members = (np.flatnonzero(labels == label) for label in _spread(np.unique(labels), self.classes))
            self._chosen = np.sort(np.concatenate([_spread(each, self.videos_per_class) for each in members]))

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        has_features = isinstance(outputs, dict) and "features" in outputs
        if self._chosen is None or is_gallery(trainer, dataloader_idx) or not has_features:
            return
        features = outputs["features"]
        middle_clip = features[:_MAX_STEPS, :, features.shape[2] // 2].transpose(0, 1)
        if self._bank is None:
            self._shape = middle_clip.shape[1:]
            self._bank = FeatureBank(len(self._chosen), self._shape.numel(), features.device, torch.float32)
        chosen, index = torch.as_tensor(self._chosen, device=features.device), batch["index"]
        wanted = batch["scored"] & torch.isin(index, chosen)
        self._bank.add(torch.searchsorted(chosen, index), middle_clip.flatten(1), batch["labels"], wanted)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._bank is None:
            return
        features, labels, _ = self._bank.finish()  # On every rank, since it gathers.
        self._bank = None
        if trainer.is_global_zero:
            model: Any = pl_module
            data: Any = clip_data(trainer)
            classes = np.array(data.classes)[labels.cpu().numpy()]
            steps = features.unflatten(1, self._shape).cpu().numpy()
            sample = Sample(steps, classes, *self._retrievals(data, model.neighbours if data.request.gallery else None))
            model.results["examples"] = sample.write(Path(trainer.default_root_dir))

    def _retrievals(self, data: Any, neighbours: Any) -> tuple[NDArray[np.uint8], NDArray[np.str_], NDArray[Any]]:
        if neighbours is None or not self.queries:
            return np.empty(0, np.uint8), np.empty(0, str), np.empty(0)
        queries, found, similarities = (each.cpu().numpy() for each in neighbours)
        rows = _spread(np.argsort(data.table("test").labels[queries], kind="stable"), self.queries)
        shown = [[("test", queries[row]), *(("train", index) for index in found[row, :_NEIGHBOURS])] for row in rows]
        frames = np.array([[data.still(split, index, _FRAME_SIZE) for split, index in row] for row in shown])
        classes = np.array([[data.classes[data.table(split).labels[index]] for split, index in row] for row in shown])
        return frames, classes, similarities[rows, :_NEIGHBOURS]


def _spread(items: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    return items[evenly(len(items), min(count, len(items)))]
