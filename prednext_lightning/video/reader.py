"""Exact frames by index. Frame i is the i-th picture of a plain decode from the start, turned upright."""

import importlib.util
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray

from prednext_lightning.errors import InputError
from prednext_lightning.video import av_backend, decord_backend, frame_folder
from prednext_lightning.video.container import reading
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.probe import probe

type Backend = Literal["av", "decord"]


def count_frames(path: str | Path) -> int:
    """The true number of frames in a video, whatever its header says."""
    return video_info(path).frames


def read_frames(path: str | Path, indices: Sequence[int] | Indices, backend: Backend = "av") -> torch.Tensor:
    """Read frames as uint8 RGB `[N, 3, H, W]`, in channels-last memory.

    The first call on a file reads through it once. Later calls seek.

    Args:
        path: The video file, or a folder of numbered frames.
        indices: Frame numbers, in any order and with any repeats. Negative ones count from the end.
        backend: The decoder. decord refuses the files on which it is not exact.
    """
    require_backend(backend)
    info = video_info(path)
    numbers = np.asarray(indices)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InputError(f"indices must be a flat list of whole numbers, not {indices!r}")
    outside = numbers[(numbers >= info.frames) | (numbers < -info.frames)]
    if outside.size:
        raise InputError(f"{path} has {info.frames} frames, so there is no frame {outside[0]}")
    frames = np.empty((len(numbers), *info.shape, 3), np.uint8)
    for places, picture in pictures(path, info, numbers.astype(np.int64) % info.frames, backend):
        frames[places] = picture
    return torch.from_numpy(frames).permute(0, 3, 1, 2)


def pictures(
    path: str | Path, info: VideoInfo, indices: Indices, backend: Backend
) -> Iterator[tuple[list[int], NDArray[np.uint8]]]:
    """Decode each frame of `indices` once, in one pass. Yields its places in `indices`, and its RGB `[H, W, 3]`."""
    places: dict[int, list[int]] = {}
    for place, index in enumerate(indices.tolist()):
        places.setdefault(index, []).append(place)
    if not places:
        return
    wanted = sorted(places)
    decoder = av_backend if backend == "av" else decord_backend
    decode = decoder.decode if info.has_clock else frame_folder.decode
    for index, picture in zip(wanted, decode(path, info, np.array(wanted)), strict=True):
        yield places[index], picture


def require_backend(backend: str) -> None:
    """Refuse a backend that is unknown or not installed."""
    if backend not in get_args(Backend.__value__):
        raise InputError(f"Unknown video backend {backend!r}. Choose 'av' or 'decord'.")
    if importlib.util.find_spec(backend) is None:
        raise InputError(f"The video backend {backend} is not installed. Run `pip install {backend}`, or use 'av'.")


def video_info(path: str | Path) -> VideoInfo:
    """`probe`, remembered for recently used files until they change."""
    with reading(path):
        status = Path(path).stat()
    return _remembered_probe(Path(path).absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=256)
def _remembered_probe(path: Path, size: int, modified: int) -> VideoInfo:
    return probe(path)
