"""A folder of numbered images as one video."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.errors import VideoError
from prednext_lightning.video.container import reading
from prednext_lightning.video.image_files import read_image
from prednext_lightning.video.info import FRAME_FOLDER, Indices, VideoInfo

# Optical flow is often stored beside the frames.
_FRAME = re.compile(r"(?!\.|flow_)(.*?)(\d+)(\.(?:jpe?g|png|bmp|tiff?|webp|ppm|pgm))", re.IGNORECASE)


def frames_among(names: Iterable[str]) -> list[str]:
    """The images among a folder's files in the order of their numbers, if they are one series of two or more."""
    series = defaultdict(list)
    for match in filter(None, map(_FRAME.fullmatch, names)):
        series[match[1], match[3]].append((int(match[2]), match[0]))
    several = [frames for frames in series.values() if len(frames) > 1]
    return [name for _, name in sorted(several[0])] if len(several) == 1 else []


def frame_files(folder: str | Path) -> list[str]:
    """The path of each frame."""
    with reading(folder):
        names = frames_among(os.listdir(folder))  # noqa: PTH208 (a Path for each frame would slow every read)
    if not names:
        raise VideoError(folder, "unreadable (a folder with no single series of numbered frames)")
    return [f"{folder}{os.sep}{name}" for name in names]


def probe(folder: str | Path) -> VideoInfo:
    """Count the frames, and read the first and the last."""
    files = frame_files(folder)
    (height, width, _), places = _read(folder, files[0]).shape, np.arange(len(files))
    info = VideoInfo(width, height, 0, False, FRAME_FOLDER, "", 8, False, True, 1.0, 1.0, places, places)
    next(decode(folder, info, places[-1:]))
    return info


def decode(folder: str | Path, info: VideoInfo, wanted: Indices) -> Iterator[NDArray[np.uint8]]:
    """As `av_backend.decode`."""
    files = frame_files(folder)
    if len(files) != info.frames:
        raise VideoError(folder, f"it had {info.frames} frames, and now has {len(files)}")
    for index in wanted:
        picture = _read(folder, files[index])
        if picture.shape[:2] != info.shape:
            raise VideoError(folder, "its images differ in size, so they are not the frames of one video")
        yield picture


def _read(folder: str | Path, file: str) -> NDArray[np.uint8]:
    try:
        return np.asarray(read_image(file))
    except VideoError as error:
        raise VideoError(folder, f"{Path(file).name}: {error.reason}") from None
