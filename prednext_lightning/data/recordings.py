"""What the data modules of videos and of events share: files that have a length, and that clips are cut from."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Catalogue
from prednext_lightning.data.listing.shares import Shares
from prednext_lightning.data.loading.samples import TrainingSamples
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError


class RecordingDataModule[T: Table](ClipDataModule[T]):
    """Videos or events. `prednext check` takes any of these."""

    short_ones: str  # what becomes of a file that is shorter than a clip

    def __init__(
        self,
        root: str | Path,
        batch_size: int,
        num_workers: int | None,
        augmentation: Any,
        skip_bad_files: bool,
        clips_per_video: int,
        shares: Shares,
    ) -> None:
        if clips_per_video < 1:
            raise InputError(f"--data.clips_per_video must be at least 1, not {clips_per_video}.")
        self.clips_per_video, self.shares = clips_per_video, shares
        super().__init__(root, batch_size, num_workers, augmentation, skip_bad_files)

    @abstractmethod
    def samples_of(self, table: T, request: ClipRequest) -> TrainingSamples:
        """Training samples of any table."""

    @abstractmethod
    def lengths(self, table: T, index: int) -> tuple[int, int, int, str]:
        """How long a file is, a clip, and a clip with its next clip; and the unit."""

    @abstractmethod
    def picture(self, frame: Tensor) -> NDArray[np.uint8]:
        """A frame `[C, H, W]` of a batch as RGB `[H, W, 3]`."""

    def settle(self, table: T) -> None:
        """Take from the first split's files the clip settings that nobody has given."""

    def catalogue(self) -> Catalogue:
        return self.shares.of(super().catalogue(), self.copies_to_keep_together, self.request.labelled)

    def open_splits(self, stage: str) -> None:
        super().open_splits(stage)
        self.settle(next(iter(self._tables.values())))

    def training_samples(self) -> TrainingSamples:
        return self.samples_of(self.table("train"), self.request)
