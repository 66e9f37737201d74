"""Your own `Dataset` of clips."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.index.cache import Index
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.loading.batches import cut_views, scored_batch
from prednext_lightning.data.loading.dataset_samples import DatasetSamples, identify_item, normalised, read_item
from prednext_lightning.data.loading.order import worker_options
from prednext_lightning.data.media import VIDEOS
from prednext_lightning.data.request import EvalBatch, TrainBatch
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.errors import InputError
from prednext_lightning.video.colour import MEAN, STD
from prednext_lightning.video.sampling import ClipSettings


class FromDataset(ClipDataModule[Table]):
    """Data sets whose items are clips `[T, C, H, W]`, alone or as `(clip, label)`.

    A uint8 clip is normalised as video is, and a float one is taken as it is.

    Args:
        train: Anything with a length and items by number.
        val: Likewise, scored during fine-tuning.
        test: Likewise, scored by a test.
        classes: The names that whole-numbered labels index. Unset, a class is named by its label.
        frames: Frames to take from each item, as from a video. Unset, they are all those of the first.
        stride: Distance between them.
        transform: Makes a training view from a clip, before it is normalised.
        batch_size: Training samples in a batch, in total over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
    """

    medium = VIDEOS

    def __init__(
        self,
        train: Any,
        val: Any = None,
        test: Any = None,
        classes: Sequence[str] | None = None,
        frames: int | None = None,
        stride: int | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
        batch_size: int = 128,
        num_workers: int | None = None,
    ) -> None:
        sets: dict[Split, Any] = {"train": train, "val": val, "test": test}
        self.datasets = {split: dataset for split, dataset in sets.items() if dataset is not None}
        self.names, self.transform, self.frames, self.stride = classes, transform, frames, stride
        length, self.channels, self.size, _ = read_item(train, 0, seed=0)[0].shape
        self.recipe = replace(VideoDataModule.recipe, clip=ClipSettings(length, 1, self.size))
        super().__init__(".", batch_size, num_workers, None, False)

    @cached_property
    def _survey(self) -> dict[str, tuple[int, Any, tuple[int, ...]]]:
        """Each item's identity, label and shape, from one pass over them all."""
        found: dict[str, Any] = {}
        workers = self.loader_options()["num_workers"]
        for split, dataset in self.datasets.items():
            options = worker_options({"num_workers": workers, "collate_fn": partial(identify_item, dataset)}, False)
            rows: Any = DataLoader(range(len(dataset)), batch_size=None, **options)  # type: ignore[arg-type]
            found |= {f"{split}/{number}": row for number, row in enumerate(rows)}
        if odd := next((path for path, (*_, shape) in found.items() if shape[1:] != found["train/0"][2][1:]), None):
            raise InputError(f"Item {odd} has the shape {list(found[odd][2])}. All frames must be like the first's.")
        return found

    def read_catalogue(self) -> Catalogue:
        labels = sorted({label for _, label, _ in self._survey.values()} - {None})
        names = dict(enumerate(self.names)) if self.names else {label: str(label) for label in labels}
        if unknown := [label for label in labels if label not in names]:
            raise InputError(f"The label {unknown[0]!r} is no place among the {len(names)} classes.")
        splits: dict[Split, list[Entry]] = {split: [] for split in self.datasets}
        for path, (_, label, _) in self._survey.items():
            splits[path.partition("/")[0]].append(Entry(path, names.get(label, "")))  # type: ignore[index]
        return Catalogue(list(names.values()), splits)

    def open_splits(self, stage: str) -> None:
        if stage == "test" and "test" not in self.datasets:
            raise InputError("There is nothing to score. Give FromDataset a `test` set.")
        if self.request.labelled and any(label is None for _, label, _ in self._survey.values()):
            raise InputError("This model needs labels, so each item must be a pair (clip, label).")
        super().open_splits(stage)

    def repeated_contents(self, entries: Iterable[Entry]) -> Mapping[str, int]:
        return {path: identity for path, (identity, *_) in self._survey.items()}

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> Table:
        return Table(entries, Index({each.path: (self._survey[each.path][0], b"") for each in entries}, {}), labels)

    def check_request(self) -> None:
        train, longest = self.datasets["train"], max(shape[0] for *_, shape in self._survey.values())
        if self.request.next_clip_gap is not None and longest <= ClipSettings(**self.clip).span:
            raise InputError("A next clip needs items that are longer than a clip. Give FromDataset fewer `frames`.")
        repeats = (torch.equal(read_item(train, 0, seed)[0], read_item(train, 0, 0)[0]) for seed in range(1, 9))
        if self.request.views > 1 and self.transform is None and all(repeats):
            raise InputError("Both views of a clip would be the same. Give FromDataset a random `transform`.")

    def training_samples(self) -> Any:
        return self.evaluation_samples("train")

    def evaluation_samples(self, split: Split) -> Any:
        labels, clip = self.table(split).labels, ClipSettings(**self.clip)
        return DatasetSamples(self.datasets[split], labels, split, clip, self.request, self.transform)

    def finish_training_batch(self, loaded: dict[str, Any]) -> TrainBatch:
        return cut_views(list(normalised(loaded["pixels"]).movedim(0, 2)), self.clip["frames"], loaded["labels"])

    def finish_evaluation_batch(self, loaded: dict[str, Any]) -> EvalBatch:
        return scored_batch(normalised(loaded["pixels"]).movedim(2, 0), loaded)

    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        clip = read_item(self.datasets[split], index, seed=0)[0]
        frame = torch.nn.functional.interpolate(normalised(clip[None, len(clip) // 2]), size)[0] * STD + MEAN
        return (255 * frame[torch.arange(3) % len(frame)].clamp(0, 1)).byte().movedim(0, -1).numpy()
