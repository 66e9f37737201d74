"""The datasets that workers run. A failure travels as text in the batch, so that the main process can judge it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

from prednext_lightning.data.index.bad_files import ATTEMPTS, SEPARATOR
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Split
from prednext_lightning.data.loading.buffers import BufferPool
from prednext_lightning.data.loading.order import Draw, Visit
from prednext_lightning.errors import VideoError


@dataclass(frozen=True)
class Samples(ABC):
    """A dataset that builds whole batches, whose `pixels` are `[B, clips, frames, H, W, channels]`."""

    table: Table
    buffers: BufferPool = field(default_factory=BufferPool, kw_only=True)
    cell: ClassVar[tuple[int, torch.dtype]] = 3, torch.uint8  # a pixel's channels and their type

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The clips in a sample, the frames in each, and their side in pixels."""

    @abstractmethod
    def load(self, key: Any, pixels: Tensor) -> dict[str, Any]:
        """Fill one sample's `pixels`, and return the rest of it."""

    def rows_of(self, pixels: Tensor) -> Iterable[Any]:
        """Each sample's part of a batch, as `fill` takes it."""
        return pixels

    def __len__(self) -> int:
        return len(self.table)

    def __getitems__(self, keys: Sequence[Any]) -> dict[str, Any]:
        channels, dtype = self.cell
        shape = (len(keys), *self.shape, self.shape[-1], channels)
        try:
            shared = self.buffers.acquire(shape, dtype) if get_worker_info() else None
            pixels = shared.tensor if shared else torch.empty(shape, dtype=dtype)
        except RuntimeError:
            return {"bytes_refused": math.prod(shape) * dtype.itemsize}
        rows = [self.load(key, row) for key, row in zip(keys, self.rows_of(pixels), strict=True)]
        return default_collate(rows) | {"pixels": shared or pixels}


@dataclass(frozen=True)
class TrainingSamples(Samples):
    """Augmented samples. Another file takes the place of one that fails."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        """The random settings of the augmentation that is left to the training device."""

    @abstractmethod
    def fill(self, pixels: Any, index: int, rng: np.random.Generator) -> None:
        """Read and augment one file."""

    def load(self, key: Draw, pixels: Tensor) -> dict[str, Any]:
        rng = np.random.default_rng(key.seed)
        drawn = self.draw(rng)
        index, failures, loaded = key.index % len(self.table), [], False
        for _ in range(ATTEMPTS):
            try:
                self.fill(pixels, index, rng)
                loaded = True
                break
            except VideoError as error:
                failures += [self.table.path(index), error.reason]
                index = int(rng.integers(len(self.table)))
        return drawn | {"labels": int(self.table.labels[index]), "loaded": loaded, "failed": SEPARATOR.join(failures)}


@dataclass(frozen=True)
class EvaluationSamples(Samples):
    """Samples with no randomness. One whose file fails is not scored."""

    split: Split = field(kw_only=True)

    @abstractmethod
    def fill(self, pixels: Any, index: int) -> None:
        """Read one file."""

    def load(self, key: Visit, pixels: Any) -> dict[str, Any]:
        failed = ""
        try:
            self.fill(pixels, key.index)
        except VideoError as error:
            failed = self.table.path(key.index) + SEPARATOR + error.reason
            pixels[:] = 0
        label, scored = int(self.table.labels[key.index]), not (failed or key.padding)
        return {"labels": label, "index": key.index, "scored": scored, "failed": failed, "split": self.split}
