"""Which frames make up a clip."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from prednext_lightning.errors import InputError
from prednext_lightning.video.info import Indices, VideoInfo

MAX_FRAMES, MAX_SIZE, MAX_FPS = 4096, 4096, 1000


@dataclass(frozen=True)
class ClipSettings:
    """The shape of a clip.

    Attributes:
        frames: Frames in a clip.
        stride: Steps from one frame of a clip to the next.
        size: Height and width in pixels.
        fps: Steps per second. If None, a step is one frame of the file.
    """

    frames: int
    stride: int
    size: int
    fps: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (("frames", MAX_FRAMES), ("stride", MAX_FRAMES), ("size", MAX_SIZE)):
            if not 1 <= getattr(self, name) <= limit:
                raise InputError(f"--data.{name} must be from 1 to {limit}, not {getattr(self, name)}.")
        if self.fps is not None and not 0 < self.fps <= MAX_FPS:
            raise InputError(f"--data.fps must be above 0 and at most {MAX_FPS}, not {self.fps}.")

    @property
    def span(self) -> int:
        """Steps from a clip's first frame to its last, both included."""
        return (self.frames - 1) * self.stride + 1

    def next_clip_shift(self, gap: int) -> int:
        """Steps from the start of a clip to the start of its next clip."""
        shift = self.frames * self.stride + gap
        if shift < 1:
            raise InputError(f"The next clip must start after the first, so its gap must be above {gap - shift}.")
        return shift


def timeline(info: VideoInfo, fps: float | None, start: float = 0.0, end: float = math.inf) -> Indices:
    """The frame at each step of the part of a video from `start` up to `end` seconds; empty if there is none."""
    if not info.has_clock or (fps is None and start == 0 and end == math.inf):
        return np.arange(info.frames)
    # Containers round timestamps, Matroska to the millisecond. This keeps a frame on the side it was meant to be.
    times = info.times() + min(1e-3, 0.25 / info.fps)
    first, stop = np.searchsorted(times, [start, end])
    if fps is None or first == stop:
        return np.arange(first, stop)
    times = info.times()[first:stop]
    steps = max(1, round((times[-1] - times[0] + 1 / info.fps) * fps))
    midpoints = (times[1:] + times[:-1]) / 2
    return first + np.searchsorted(midpoints, times[0] + np.arange(steps) / fps)


def usual_rate(infos: Iterable[VideoInfo]) -> float | None:
    """The median frame rate of the videos that have one."""
    rates = [rate for info in infos if info.has_clock and 0 < (rate := round(info.fps, 3)) <= MAX_FPS]
    return median_low(rates) if rates else None


def training_steps(length: int, clip: ClipSettings, next_clip_gap: int | None, rng: np.random.Generator) -> Indices:
    """One clip at a uniform start, as `[T]`; with a gap, `[2T]`, whose second half is the next clip.

    Where both do not fit, the first starts at 0 and the next as late as it can.
    """
    room = max(length - clip.span, 0)
    if next_clip_gap is None:
        return _clip_at(int(rng.integers(room + 1)), length, clip)
    shift = min(clip.next_clip_shift(next_clip_gap), room)
    start = int(rng.integers(room - shift + 1))
    return np.concatenate([_clip_at(start, length, clip), _clip_at(start + shift, length, clip)])


def evaluation_steps(length: int, clip: ClipSettings, clips: int) -> Indices:
    """`[clips, T]`, evenly spaced from the video's start to its end. A single clip is the middle one."""
    starts = evenly(max(length - clip.span, 0) + 1, clips)
    return np.stack([_clip_at(start, length, clip) for start in starts])


def evenly(length: int, count: int) -> Indices:
    """`count` of `length` places, from the first to the last. A single one is the middle."""
    if count == 1:
        return np.array([(length - 1) // 2])
    return np.linspace(0, length - 1, count).round().astype(np.int64)


def _clip_at(start: int, length: int, clip: ClipSettings) -> Indices:
    if length < clip.span:
        return evenly(length, clip.frames)
    return start + clip.stride * np.arange(clip.frames)
