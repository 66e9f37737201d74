"""Exact frames from decord, or a refusal.

decord decodes rightly from the start, but its seeks go wrong unless its idea of the file matches the true one, and it
covers some failures with an earlier frame. So it seeks only where its index agrees with ours, and the two ends of
each read are compared with PyAV's.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.errors import VideoError
from prednext_lightning.video import av_backend
from prednext_lightning.video.info import Indices, VideoInfo

CURE = "Use the av backend (--data.backend av)"
_ROUNDING = 4  # levels of 255 by which two FFmpeg versions may differ on the same frame


def obstacle(info: VideoInfo) -> str | None:
    """What, known beforehand, keeps decord from giving this video's frames."""
    if not info.has_clock:
        return None  # A folder's images need no video decoder.
    if info.container not in ("avi", "flv", "matroska", "mov", "mpeg"):
        return f"{info.container} files"
    if info.codec == "av1":
        return "AV1"
    if info.bits > 8:
        return f"{info.bits}-bit colour"
    if info.converted:
        return "HDR, an uncommon colour matrix or oblong pixels"
    return "a mirrored picture" if info.mirrored else None


def decode(path: str | Path, info: VideoInfo, wanted: Indices) -> Iterator[NDArray[np.uint8]]:
    """As `av_backend.decode`."""
    import decord

    if reason := obstacle(info):
        raise VideoError(path, f"decord is not exact on {reason}. {CURE}")
    ends = np.unique(wanted[[0, -1]])
    truth = dict(zip(ends, av_backend.decode(path, info, ends), strict=True))
    try:
        for index, picture in zip(wanted, _pictures(path, info, wanted), strict=True):
            if picture.shape[:2] != info.shape or (index in truth and _differ(picture, truth[index])):
                raise VideoError(path, f"decord gives a wrong frame {index}. {CURE}")
            yield picture
    except decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError:
        raise VideoError(path, f"decord cannot read it. {CURE}") from None


def _pictures(path: str | Path, info: VideoInfo, wanted: Indices) -> Iterator[NDArray[np.uint8]]:
    import decord

    reader = decord.VideoReader(os.fspath(Path(path).absolute()), num_threads=1, fault_tol=0)
    agrees = len(reader) == info.frames and reader.get_key_indices() == info.keys.tolist()
    position = 0
    for index in wanted.tolist():
        if info.ordered and agrees:
            reader.seek_accurate(index)
        else:
            for _ in range(index - position):  # its `skip_frames` would seek
                reader.next()
        position = index + 1
        yield reader.next().asnumpy()


def _differ(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    return bool(np.abs(one.astype(np.int16) - other).max() > _ROUNDING)
