"""The datasets that workers run. A failure travels as text in the sample, so that the main process can judge it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from prednext_lightning.data.order import Draw, Visit
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.table import Video, VideoTable
from prednext_lightning.video.augmentation import Augmentation, centre_crop
from prednext_lightning.video.clips import read_clips
from prednext_lightning.video.colour import stages
from prednext_lightning.video.container import VideoError
from prednext_lightning.video.reader import Backend
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps, evenly, training_steps

ATTEMPTS = 10
# Joins a sample's failures, each a path and its reason, into one string that collates. No path holds it.
SEPARATOR = "\0"


@dataclass(frozen=True)
class TrainingSamples:
    """Augmented views. `pixels` is uint8 `[V, T, H, W, 3]`, with T doubled when each view has a next clip."""

    table: VideoTable
    clip: ClipSettings
    request: ClipRequest
    backend: Backend
    augmentation: Augmentation
    clips_per_video: int

    def __len__(self) -> int:
        return len(self.table) * self.clips_per_video

    def __getitem__(self, draw: Draw) -> dict[str, Any]:
        rng = np.random.default_rng(draw.seed)
        sample = self._draw_colours(rng)
        index, failures = draw.index % len(self.table), []
        for _ in range(ATTEMPTS):
            video = self.table.video(index, self.clip.fps)
            try:
                pixels, loaded = self._read_views(video, rng), True
                break
            except VideoError as error:
                failures += [video.path, error.reason]
                index = int(rng.integers(len(self.table)))
        else:
            frames = self.clip.frames * (1 if self.request.next_clip_gap is None else 2)
            pixels, loaded = _blank(self.request.views, frames, self.clip.size), False
        return sample | {"pixels": pixels, "labels": video.label, "loaded": loaded, "failed": SEPARATOR.join(failures)}

    def _draw_colours(self, rng: np.random.Generator) -> dict[str, Any]:
        if not self.request.colour:
            return {}
        colours = [self.augmentation.draw_colour(rng) for _ in range(self.request.views)]
        sample = {"colour": np.stack([stages(colour) for colour in colours])}
        if self.augmentation.blur:
            sample["blur"] = np.array([colour.blur_sigma for colour in colours], np.float32)
        return sample

    def _read_views(self, video: Video, rng: np.random.Generator) -> torch.Tensor:
        views = range(self.request.views)
        crops = [self.augmentation.draw_crop(*video.info.shape, rng) for _ in views]
        steps = [training_steps(len(video.timeline), self.clip, self.request.next_clip_gap, rng) for _ in views]
        if not self.augmentation.independent_starts:
            steps = [steps[0] for _ in views]
        return read_clips(video.path, video.info, video.timeline[np.stack(steps)], crops, self.clip.size, self.backend)


@dataclass(frozen=True)
class EvaluationSamples:
    """Evenly spaced, centre-cropped clips. `pixels` is uint8 `[K, T, H, W, 3]`."""

    table: VideoTable
    clip: ClipSettings
    request: ClipRequest
    backend: Backend

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, visit: Visit) -> dict[str, Any]:
        video = self.table.video(visit.index, self.clip.fps)
        if self.request.test_frames is None:
            steps = evaluation_steps(len(video.timeline), self.clip, self.request.test_clips)
        else:
            steps = evenly(len(video.timeline), self.request.test_frames)[None]
        crops, failed = [centre_crop(*video.info.shape)] * len(steps), ""
        try:
            pixels = read_clips(video.path, video.info, video.timeline[steps], crops, self.clip.size, self.backend)
        except VideoError as error:
            pixels, failed = _blank(len(steps), steps.shape[1], self.clip.size), video.path + SEPARATOR + error.reason
        scored = not (failed or visit.padding)
        return {"pixels": pixels, "labels": video.label, "index": visit.index, "scored": scored, "failed": failed}


def _blank(clips: int, frames: int, size: int) -> torch.Tensor:
    return torch.zeros(clips, frames, size, size, 3, dtype=torch.uint8)
