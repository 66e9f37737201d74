"""Clips of videos, as workers load them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from prednext_lightning.data.index.table import VideoTable
from prednext_lightning.data.loading.mixing import draw_mixing, seeded
from prednext_lightning.data.loading.samples import EvaluationSamples, TrainingSamples
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.video.augmentation import Augmentation, centre_crop
from prednext_lightning.video.clips import fill_clips
from prednext_lightning.video.colour import MEAN, stages
from prednext_lightning.video.reader import Backend
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps, evenly, training_steps


@dataclass(frozen=True)
class TrainingClips(TrainingSamples):
    """Augmented views. Where each has a next clip, that makes up the second half of its frames."""

    table: VideoTable
    clip: ClipSettings
    request: ClipRequest
    backend: Backend
    augmentation: Augmentation
    clips_per_video: int

    def __len__(self) -> int:
        return len(self.table) * self.clips_per_video

    @property
    def shape(self) -> tuple[int, int, int]:
        frames = self.clip.frames * (1 if self.request.next_clip_gap is None else 2)
        return self.request.views, frames, self.clip.size

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        if not self.request.colour:
            return draw_mixing(self.augmentation, self.request, rng)
        colours = [self.augmentation.draw_colour(rng) for _ in range(self.request.views)]
        sample = {"colour": np.stack([stages(colour) for colour in colours])}
        if self.augmentation.blur:
            sample["blur"] = np.array([colour.blur_sigma for colour in colours], np.float32)
        return sample

    def fill(self, pixels: Tensor, index: int, rng: np.random.Generator) -> None:
        video, views = self.table.video(index, self.clip.fps), range(self.request.views)
        crops = [self.augmentation.draw_crop(*video.info.shape, rng) for _ in views]
        steps = [training_steps(len(video.timeline), self.clip, self.request.next_clip_gap, rng) for _ in views]
        if not self.augmentation.independent_starts:
            steps = [steps[0] for _ in views]
        fill_clips(pixels, video.path, video.info, video.timeline[np.stack(steps)], crops, self.backend)
        if magnitude := self.augmentation.rand_augment:
            from torchvision.transforms import InterpolationMode, v2  # Late, since it is slow to load.

            operations = v2.RandAugment(2, magnitude, interpolation=InterpolationMode.BILINEAR, fill=round(255 * MEAN))
            for view in pixels.movedim(-1, 2):
                with seeded(int(rng.integers(2**62))):
                    view.copy_(operations(view))


@dataclass(frozen=True)
class EvaluationClips(EvaluationSamples):
    """Evenly spaced, centre-cropped clips."""

    table: VideoTable
    clip: ClipSettings
    request: ClipRequest
    backend: Backend

    @property
    def shape(self) -> tuple[int, int, int]:
        if self.request.test_frames is None:
            return self.request.test_clips, self.clip.frames, self.clip.size
        return 1, self.request.test_frames, self.clip.size

    def fill(self, pixels: Tensor, index: int) -> None:
        video = self.table.video(index, self.clip.fps)
        if self.request.test_frames is None:
            steps = evaluation_steps(len(video.timeline), self.clip, self.request.test_clips)
        else:
            steps = evenly(len(video.timeline), self.request.test_frames)[None]
        crops = [centre_crop(*video.info.shape)] * len(steps)
        fill_clips(pixels, video.path, video.info, video.timeline[steps], crops, self.backend)
