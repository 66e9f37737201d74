"""The items of a user's own `Dataset`, as workers load them."""

import operator
import random
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, default_collate

from prednext_lightning.data.listing.catalogue import Split, digest
from prednext_lightning.data.loading.order import Draw, Visit
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError
from prednext_lightning.video.colour import MEAN, STD
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps, evenly, training_steps


@dataclass(frozen=True)
class DatasetSamples:
    dataset: Any
    labels: NDArray[np.int64]
    split: Split
    clip: ClipSettings
    request: ClipRequest
    transform: Callable[[Tensor], Tensor] | None

    @property
    def shape(self) -> tuple[int]:
        return (self.request.test_clips,)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitems__(self, keys: Sequence[Draw | Visit]) -> dict[str, Any]:
        rows = [self._train(key) if isinstance(key, Draw) else self._score(key) for key in keys]
        return default_collate(
            [row | {"labels": self.labels[key.index], "failed": ""} for row, key in zip(rows, keys, strict=True)]
        )

    def _train(self, key: Draw) -> dict[str, Any]:
        with _seeded(key.seed):
            # With no transform, the views differ by the data set's own randomness.
            items = [read_item(self.dataset, key.index)[0] for _ in range(1 if self.transform else self.request.views)]
            gap, length = self.request.next_clip_gap, min(map(len, items))
            steps = training_steps(length, self.clip, gap, np.random.default_rng(key.seed))
            views = [item[steps] for item in items]
            if self.transform:
                views = [self.transform(views[0].clone()) for _ in range(self.request.views)]
        return {"pixels": torch.stack(views), "loaded": True}

    def _score(self, key: Visit) -> dict[str, Any]:
        item, frames = read_item(self.dataset, key.index, seed=0)[0], self.request.test_frames
        steps = (
            evenly(len(item), frames)[None]
            if frames
            else evaluation_steps(len(item), self.clip, self.request.test_clips)
        )
        return {
            "pixels": item[torch.from_numpy(steps)],
            "index": key.index,
            "scored": not key.padding,
            "split": self.split,
        }


def read_item(dataset: Any, index: int, seed: int | None = None) -> tuple[Tensor, Any]:
    if issubclass(type(dataset), DataLoader) or not (issubclass(type(dataset), Sized) and len(dataset)):
        raise InputError("FromDataset takes a data set with a length above 0, such as a DataLoader's `dataset`.")
    with nullcontext() if seed is None else _seeded(seed):
        item = dataset[index]
    clip, label = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
    clip = torch.as_tensor(clip) if isinstance(clip, np.ndarray) else clip
    if not (isinstance(clip, Tensor) and clip.ndim == 4 and (clip.dtype == torch.uint8 or clip.is_floating_point())):
        found = f"{clip.dtype} {list(clip.shape)}" if isinstance(clip, Tensor) else f"a {type(clip).__name__}"
        raise InputError(
            f"An item must be a uint8 or float clip [T, C, H, W] or (clip, label). Item {index} has {found}."
        )
    try:
        return clip, label if isinstance(label, str | None) else operator.index(label)
    except TypeError:
        raise InputError(f"A label must be a whole number or a name. Item {index} has {label!r}.") from None


def identify_item(dataset: Any, index: int) -> tuple[int, Any, tuple[int, ...]]:
    clip, label = read_item(dataset, index, seed=0)
    return digest(clip.contiguous().view(torch.uint8).numpy().tobytes()), label, tuple(clip.shape)


def normalised(pixels: Tensor) -> Tensor:
    return (pixels / 255 - MEAN) / STD if pixels.dtype == torch.uint8 else pixels.float()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with isolate_rng(include_cuda=False):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        yield
