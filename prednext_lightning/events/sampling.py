"""Which events make up each frame of a clip."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from prednext_lightning.errors import InputError
from prednext_lightning.events.info import EventInfo, Span
from prednext_lightning.events.recording import MAX_SIDE
from prednext_lightning.video.sampling import ClipSettings, evenly

type SplitBy = Literal["time", "count"]

_MANY = 8
_CAMERAS = ((34, 34), (128, 128), (240, 180), (304, 240), (346, 260), (640, 480), (1280, 720))


@dataclass(frozen=True)
class EventClip:
    """The shape of a clip. `EventDataModule` describes each setting.

    `transposed` turns CIFAR10-DVS as SpikingJelly does: both axes are reversed and swapped, and so are the polarities.
    """

    frames: int
    size: int
    frame_ms: float | None = None
    frame_events: int | None = None
    split_by: SplitBy = "time"
    share: float | None = None
    sensor: str | None = None
    transposed: bool = False

    def __post_init__(self) -> None:
        ClipSettings(self.frames, 1, self.size)  # for its limits
        if self.frame_ms is not None and not 0.001 <= self.frame_ms <= 1e8:
            raise InputError(f"--data.frame_ms must be from 0.001 to 100,000,000, not {self.frame_ms}.")
        if self.frame_events is not None and not 1 <= self.frame_events <= 1e12:
            raise InputError(f"--data.frame_events must be from 1 to 10^12, not {self.frame_events}.")
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(f"--data.share must be above 0 and at most 1, not {self.share}.")
        if self.split_by not in ("time", "count"):
            raise InputError(f"--data.split_by must be time or count, not {self.split_by!r}.")
        if self.sensor is not None:
            sensor_size(self.sensor)

    @property
    def by_count(self) -> bool:
        """Whether frames are measured in events, and not in microseconds."""
        return self.frame_ms is None and (self.frame_events is not None or self.split_by == "count")

    @property
    def step(self) -> int | None:
        """A frame's length, unless it follows from each recording's."""
        return self.frame_events if self.frame_ms is None else round(1000 * self.frame_ms)

    @property
    def is_whole(self) -> bool:
        """Whether a clip is its whole recording."""
        return self.step is None and self.share in (None, 1)


class Ruler(NamedTuple):
    """A recording, in microseconds or in events: where it starts and stops, and the length of a frame."""

    start: int
    stop: int
    step: int

    @classmethod
    def of(cls, span: Span, clip: EventClip) -> Ruler:
        """The ruler of the events of `span`."""
        start, length = (
            (span.first, span.stop - span.first)
            if clip.by_count
            else (span.start_time, span.end_time - span.start_time)
        )
        step = clip.step or max(1, int(length * (clip.share or 1)) // clip.frames)
        return cls(start, start + length + (not clip.by_count), step)

    def room(self, frames: int) -> int:
        """What is left beside this many frames. It is negative if they do not fit."""
        return self.stop - self.start - frames * self.step

    def training_windows(self, frames: int, gap: int | None, stretch: float, place: float) -> list[tuple[int, ...]]:
        """A clip that starts at `place`, from 0 to 1, of where it can; with a gap in frames, its next clip too.

        Where both do not fit, the first starts with the recording and the next as late as it can.
        """
        step = max(1, round(self.step * stretch))
        room = max(self.stop - self.start - frames * step, 0)
        shift = 0 if gap is None else min((frames + gap) * step, room)
        start = self.start + int(place * (room - shift + 1))
        starts = [start] if gap is None else [start, start + shift]
        return [(each, step, min(each + frames * step, self.stop)) for each in starts]

    def evaluation_windows(self, clip: EventClip, clips: int) -> list[tuple[int, ...]]:
        """The start, a frame's length and the end of evenly spaced clips. The last frame of a whole takes the rest."""
        if clip.is_whole:
            return [(self.start, self.step, self.stop)]
        starts = (self.start + evenly(max(self.room(clip.frames), 0) + 1, clips)).tolist()
        return [(each, self.step, min(each + clip.frames * self.step, self.stop)) for each in starts]


def sensor_size(text: str) -> tuple[int, int]:
    """The width and the height in `346x260`."""
    found = re.fullmatch(r"(\d{1,4})\s*[xX×]\s*(\d{1,4})", str(text).strip())
    if not found or not all(1 <= int(side) <= MAX_SIDE for side in found.groups()):
        raise InputError(f"--data.sensor must be a width and a height up to {MAX_SIDE}, as in 346x260, not {text!r}.")
    return int(found[1]), int(found[2])


def usual_sensor(infos: Iterable[EventInfo], inherited: str | None) -> str | None:
    """The sensor of the files that do not state theirs. A few files with wild coordinates have no say.

    It is the edge that most of them reach, or else the smallest known camera that holds nine in ten. A model's
    `inherited` one stands, unless most of the files exceed it, or many are all far smaller.
    """
    extents = np.sort([(info.width, info.height) for info in infos if not info.layout.width], axis=0)
    if not len(extents):
        return inherited
    if inherited:
        sensor = np.array(sensor_size(inherited))
        are_smaller = len(extents) >= _MANY and (2 * extents[-1] <= sensor).all()
        if (extents[len(extents) // 2] <= sensor).all() and not are_smaller:
            return inherited
    half, most = (tuple(extents[int(share * (len(extents) - 1) + 0.5)].tolist()) for share in (0.4, 0.9))
    fitting = (camera for camera in _CAMERAS if half != most and camera[0] >= most[0] and camera[1] >= most[1])
    return "{}x{}".format(*next(fitting, most))
