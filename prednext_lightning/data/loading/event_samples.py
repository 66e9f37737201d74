"""Clips of events, as workers load them: each cell's count of either polarity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.data.index.event_table import EventTable
from prednext_lightning.data.loading.mixing import draw_mixing
from prednext_lightning.data.loading.samples import EvaluationSamples, Samples, TrainingSamples
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.events.augmentation import UNIFORMS, EventAugmentation, plain_view
from prednext_lightning.events.frames import fill_frames
from prednext_lightning.events.sampling import EventClip, Ruler


@dataclass(frozen=True)
class _Counts(Samples):
    cell = 2, torch.int16

    def rows_of(self, pixels: Tensor) -> NDArray[np.int16]:
        return pixels.numpy()


@dataclass(frozen=True)
class TrainingEvents(_Counts, TrainingSamples):
    """Augmented views. Where each has a next clip, that makes up the second half of its frames."""

    table: EventTable
    clip: EventClip
    request: ClipRequest
    augmentation: EventAugmentation
    clips_per_video: int

    def __len__(self) -> int:
        return len(self.table) * self.clips_per_video

    @property
    def shape(self) -> tuple[int, int, int]:
        frames = self.clip.frames * (1 if self.request.next_clip_gap is None else 2)
        return self.request.views, frames, self.clip.size

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        return draw_mixing(self.augmentation, self.request, rng)

    def fill(self, pixels: NDArray[np.int16], index: int, rng: np.random.Generator) -> None:
        path, info, span, sensor = self.table.recording(index)
        clip, request, windows, views = self.clip, self.request, [], []
        ruler, plain = Ruler.of(span, clip), plain_view(*sensor, clip.size, clip.transposed)
        draws = rng.random((request.views, 1 + UNIFORMS)).tolist()
        for place, *uniforms in draws:
            view, stretch = self.augmentation.draw(plain, clip.size, uniforms, request.colour)
            start = place if self.augmentation.independent_starts else draws[0][0]
            windows += (own := ruler.training_windows(clip.frames, request.next_clip_gap, stretch, start))
            views += [view] * len(own)
        out = pixels.reshape(len(windows), clip.frames, clip.size, clip.size, 2)
        fill_frames(out, path, info, windows, views, clip.by_count)


@dataclass(frozen=True)
class EvaluationEvents(_Counts, EvaluationSamples):
    """Evenly spaced clips of the whole sensor, or the one clip that is the whole recording."""

    table: EventTable
    clip: EventClip
    clips: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1 if self.clip.is_whole else self.clips, self.clip.frames, self.clip.size

    def fill(self, pixels: NDArray[np.int16], index: int) -> None:
        (path, info, span, sensor), clip = self.table.recording(index), self.clip
        windows = Ruler.of(span, clip).evaluation_windows(clip, self.clips)
        views = [plain_view(*sensor, clip.size, clip.transposed)] * len(windows)
        fill_frames(pixels, path, info, windows, views, clip.by_count)
