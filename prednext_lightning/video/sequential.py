"""Clips from a video that is read once from its start, as a pipe has to be. Nothing grows with its length."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from prednext_lightning.errors import VideoError
from prednext_lightning.video.augmentation import centre_crop
from prednext_lightning.video.clips import resized
from prednext_lightning.video.clock import JOINABLE, LONGEST_PAUSE
from prednext_lightning.video.container import STANDARD_INPUT, demux, format_name, open_video, plain_decode
from prednext_lightning.video.probe import geometry, pixel_aspect, refuse_unfinished
from prednext_lightning.video.rgb import to_rgb, upright
from prednext_lightning.video.sampling import ClipSettings, evenly

_REORDERED = 4  # frames by which an AVI's stamps may be out of order


class TimedClip(NamedTuple):
    """uint8 `[T, H, W, 3]`, and the seconds that are nearer to its middle than to another clip's."""

    start: float
    end: float
    pixels: NDArray[np.uint8]


def clips_in_order(path: str | Path, clip: ClipSettings) -> Iterator[TimedClip]:
    """Centre-cropped clips that overlap by half, from the video's start to its end."""
    recent: deque[tuple[float, NDArray[np.uint8]]] = deque(maxlen=clip.frames)
    waiting, start, middle, unused = None, 0.0, 0.0, 0
    for time, picture in _sampled(path, clip):
        if picture is not None:
            recent.append((time, picture))
            unused += 1
        if unused and (picture is None or (len(recent) == clip.frames and 2 * unused >= clip.frames)):
            earlier, middle, unused = middle, (recent[0][0] + recent[-1][0]) / 2, 0
            if waiting is not None and (end := (earlier + middle) / 2) > start:
                yield TimedClip(start, end, waiting)
                start = end
            waiting = np.stack([recent[place][1] for place in evenly(len(recent), clip.frames)])
    if waiting is None:
        raise VideoError(path, "no frame can be decoded")
    yield TimedClip(start, time, waiting)


def _sampled(path: str | Path, clip: ClipSettings) -> Iterator[tuple[float, NDArray[np.uint8] | None]]:
    """The frame nearest to every `stride`-th step with its time, and last the video's length with None."""
    if path != STANDARD_INPUT:
        refuse_unfinished(path)
    with open_video(path) as (container, stream):
        reformatter, shape, taken, end = VideoReformatter(), None, 0, 0.0
        frames = _timed(plain_decode(demux(container, stream)), stream, format_name(container) in JOINABLE)
        for number, (time, end, frame) in enumerate(frames):
            shape = shape or geometry(frame, pixel_aspect(stream))
            picture = None
            while taken <= number if clip.fps is None else taken / clip.fps <= (time + end) / 2:
                if picture is None:
                    whole = upright(to_rgb(frame, *shape[:2], reformatter), *shape[2:])
                    top, left, height, width, _ = centre_crop(*whole.shape[:2])
                    box = torch.from_numpy(whole[None, top : top + height, left : left + width].copy())
                    picture = resized(box, clip.size, clip.size)[0].numpy()
                yield time if clip.fps is None else taken / clip.fps, picture
                taken += clip.stride
    yield end, None


def _timed(
    frames: Iterator[av.VideoFrame], stream: av.VideoStream, joinable: bool
) -> Iterator[tuple[float, float, av.VideoFrame]]:
    """Each frame with the seconds from which and until which it is shown, as `clock.running_stamps` has them."""
    step, time = 1 / float(stream.guessed_rate or 25), 0.0
    stamped = _in_order(frames, 0 if joinable else _REORDERED)
    for (stamp, frame), (later, _) in itertools.pairwise(itertools.chain(stamped, [(None, None)])):
        gap = (later - stamp) * float(stream.time_base or 0) if stamp is not None and later is not None else 0
        step = gap if gap > 0 and not (joinable and gap > LONGEST_PAUSE) else step
        assert frame is not None
        yield time, time + step, frame
        time += step


def _in_order(frames: Iterator[av.VideoFrame], depth: int) -> Iterator[tuple[int | None, av.VideoFrame]]:
    stamps: list[int] = []
    held: deque[av.VideoFrame] = deque()
    for frame in itertools.chain(frames, [None]):
        if frame is not None:
            held.append(frame)
            if frame.pts is not None:
                heapq.heappush(stamps, frame.pts)
        while len(held) > (0 if frame is None else depth):
            yield heapq.heappop(stamps) if stamps else None, held.popleft()
