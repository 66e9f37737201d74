"""The datasets that workers run. A failure travels as text in the batch, so that the main process can judge it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

from prednext_lightning.data.buffers import Lender
from prednext_lightning.data.catalogue import Split
from prednext_lightning.data.order import Draw, Visit
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.table import Video, VideoTable
from prednext_lightning.video.augmentation import Augmentation, centre_crop
from prednext_lightning.video.clips import fill_clips
from prednext_lightning.video.colour import stages
from prednext_lightning.video.container import VideoError
from prednext_lightning.video.reader import Backend
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps, evenly, training_steps

ATTEMPTS = 10
# Joins a sample's failures, each a path and its reason, into one string that collates. No path holds it.
SEPARATOR = "\0"


@dataclass(frozen=True)
class Samples(ABC):
    """A dataset that builds whole batches, whose `pixels` are uint8 `[B, clips, frames, H, W, 3]`."""

    table: VideoTable
    clip: ClipSettings
    request: ClipRequest
    backend: Backend
    lender: Lender = field(default_factory=Lender, kw_only=True)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The clips in a sample, and the frames in each."""

    @abstractmethod
    def load(self, key: Any, pixels: Tensor) -> dict[str, Any]:
        """Fill one sample's `pixels`, and return the rest of it."""

    def __getitems__(self, keys: Sequence[Any]) -> dict[str, Any]:
        shape = (len(keys), *self.shape, self.clip.size, self.clip.size, 3)
        try:
            loan = self.lender.lend(shape) if get_worker_info() else None
            pixels = loan.tensor if loan else torch.empty(shape, dtype=torch.uint8)
        except RuntimeError:
            return {"bytes_refused": math.prod(shape)}
        rows = [self.load(key, row) for key, row in zip(keys, pixels, strict=True)]
        return default_collate(rows) | {"pixels": loan or pixels}


@dataclass(frozen=True)
class TrainingSamples(Samples):
    """Augmented views. Where each has a next clip, that makes up the second half of its frames."""

    augmentation: Augmentation
    clips_per_video: int

    def __len__(self) -> int:
        return len(self.table) * self.clips_per_video

    @property
    def shape(self) -> tuple[int, int]:
        return self.request.views, self.clip.frames * (1 if self.request.next_clip_gap is None else 2)

    def load(self, key: Draw, pixels: Tensor) -> dict[str, Any]:
        rng = np.random.default_rng(key.seed)
        colours = self._draw_colours(rng)
        index, failures, loaded = key.index % len(self.table), [], False
        for _ in range(ATTEMPTS):
            video = self.table.video(index, self.clip.fps)
            try:
                self._fill_views(pixels, video, rng)
                loaded = True
                break
            except VideoError as error:
                failures += [video.path, error.reason]
                index = int(rng.integers(len(self.table)))
        return colours | {"labels": video.label, "loaded": loaded, "failed": SEPARATOR.join(failures)}

    def _draw_colours(self, rng: np.random.Generator) -> dict[str, Any]:
        if not self.request.colour:
            return {}
        colours = [self.augmentation.draw_colour(rng) for _ in range(self.request.views)]
        sample = {"colour": np.stack([stages(colour) for colour in colours])}
        if self.augmentation.blur:
            sample["blur"] = np.array([colour.blur_sigma for colour in colours], np.float32)
        return sample

    def _fill_views(self, pixels: Tensor, video: Video, rng: np.random.Generator) -> None:
        views = range(self.request.views)
        crops = [self.augmentation.draw_crop(*video.info.shape, rng) for _ in views]
        steps = [training_steps(len(video.timeline), self.clip, self.request.next_clip_gap, rng) for _ in views]
        if not self.augmentation.independent_starts:
            steps = [steps[0] for _ in views]
        fill_clips(pixels, video.path, video.info, video.timeline[np.stack(steps)], crops, self.backend)


@dataclass(frozen=True)
class EvaluationSamples(Samples):
    """Evenly spaced, centre-cropped clips."""

    split: Split

    def __len__(self) -> int:
        return len(self.table)

    @property
    def shape(self) -> tuple[int, int]:
        if self.request.test_frames is None:
            return self.request.test_clips, self.clip.frames
        return 1, self.request.test_frames

    def load(self, key: Visit, pixels: Tensor) -> dict[str, Any]:
        video = self.table.video(key.index, self.clip.fps)
        if self.request.test_frames is None:
            steps = evaluation_steps(len(video.timeline), self.clip, self.request.test_clips)
        else:
            steps = evenly(len(video.timeline), self.request.test_frames)[None]
        crops, failed = [centre_crop(*video.info.shape)] * len(steps), ""
        try:
            fill_clips(pixels, video.path, video.info, video.timeline[steps], crops, self.backend)
        except VideoError as error:
            failed = video.path + SEPARATOR + error.reason
            pixels.zero_()
        scored = not (failed or key.padding)
        return {"labels": video.label, "index": key.index, "scored": scored, "failed": failed, "split": self.split}
