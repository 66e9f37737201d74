"""Finding the true frames of a video: from its packets where that is safe, else by decoding all of it."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import VideoReformatter

from prednext_lightning.errors import VideoError
from prednext_lightning.video import frame_folder
from prednext_lightning.video.clock import running_stamps
from prednext_lightning.video.container import demux, format_name, open_video, plain_decode, reading
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.rgb import needs_own_conversion, to_rgb
from prednext_lightning.video.truncation import is_truncated

# Here one packet is one picture, and the container stores when to show it. That does not hold in AVI, nor for
# MPEG-4 part 2 (packed and empty frames) or VP8 (invisible ones).
_ORDERED_CODECS = {"h264", "hevc", "vp9", "av1"}
_ORDERED_CONTAINERS = {"mov", "matroska"}
_NEARLY_SQUARE, _MOST_OBLONG = 1.05, 4  # a pixel's longer side over its shorter; beyond the second, the tag is wrong


class _Scan(NamedTuple):
    first: av.VideoFrame
    stamps: Indices
    keys: Indices
    time_base: float
    ordered: bool


def probe(path: str | Path) -> VideoInfo:
    """Read a whole file once, to count its frames and note where decoding can start. Headers are not trusted."""
    if Path(path).is_dir():
        return frame_folder.probe(path)
    refuse_unfinished(path)
    with open_video(path) as (container, stream):
        stated_fps = float(stream.guessed_rate or 25)
        names = format_name(container), stream.cctx.codec.canonical_name
        aspect = pixel_aspect(stream)
        scan = _scan_packets(container, stream)
    first, stamps, keys, time_base, ordered = scan or _scan_frames(path, stated_fps)
    span = float(np.ptp(running_stamps(stamps, time_base, names[0]))) * time_base
    fps = (len(stamps) - 1) / span if span else stated_fps
    picture = *geometry(first, aspect), *names, first.format.components[0].bits
    info = VideoInfo(*picture, aspect != 1 or needs_own_conversion(first), ordered, time_base, fps, stamps, keys)
    try:
        to_rgb(first, first.width, first.height, VideoReformatter())
    except av.FFmpegError, OSError:
        raise VideoError(path, "its colours cannot be converted to RGB; re-encode it as BT.709") from None
    return info


def refuse_unfinished(path: str | Path) -> None:
    """Refuse a file that is empty, or shorter than its container says."""
    with reading(path):
        if Path(path).stat().st_size == 0:
            raise VideoError(path, "empty")
        if is_truncated(path):
            raise VideoError(path, "truncated; fetch it again, or keep what is there with `ffmpeg -i IN -c copy OUT`")


def pixel_aspect(stream: av.VideoStream) -> float:
    """A pixel's width over its height, or 1 where that is nearly so or cannot be true."""
    aspect = float(stream.sample_aspect_ratio or 1) or 1
    return aspect if _NEARLY_SQUARE < max(aspect, 1 / aspect) <= _MOST_OBLONG else 1


def geometry(first: av.VideoFrame, aspect: float) -> tuple[int, int, int, bool]:
    """The first four fields of a `VideoInfo`."""
    return max(1, round(first.width * aspect)), first.height, *_orientation(first)


def _scan_packets(container: InputContainer, stream: av.VideoStream) -> _Scan | None:
    """List the frames while decoding only the first. Gives None at any sign that packets and frames may differ."""
    decoder = stream.cctx
    if decoder.codec.canonical_name not in _ORDERED_CODECS or not stream.time_base:
        return None
    if format_name(container) not in _ORDERED_CONTAINERS:
        return None
    pictures: list[av.VideoFrame] = []
    rows = []
    for packet in demux(container, stream):
        if not pictures:
            try:
                pictures = packet.decode()
            except av.InvalidDataError:
                return None
        if packet.size:
            if packet.pts is None or packet.is_corrupt:
                return None
            rows.append((packet.pts, packet.is_keyframe, not packet.is_discard))
    if not pictures or pictures[0].interlaced_frame:  # a packet may hold a single field
        return None

    times, is_key, is_shown = np.array(rows, dtype=np.int64).T
    stamps = np.unique(times[is_shown == 1])
    if len(stamps) != is_shown.sum() or stamps[0] != pictures[0].pts:
        return None
    if decoder.has_b_frames and (np.diff(times) > 0).all():  # copied from an AVI: these are decoding times
        return None
    keys = np.searchsorted(stamps, np.sort(times[(is_key & is_shown) == 1]))
    return _Scan(pictures[0], stamps, keys, float(stream.time_base), ordered=True)


def _scan_frames(path: str | Path, stated_fps: float) -> _Scan:
    with open_video(path) as (container, stream):
        frames = plain_decode(demux(container, stream))
        first = next(frames, None)
        if first is None:
            raise VideoError(path, "no frame can be decoded")
        times, is_key = zip(*((frame.pts, frame.key_frame) for frame in chain([first], frames)), strict=True)
        time_base, name = float(stream.time_base or 0), format_name(container)
    # With nothing to recognise a frame by, every read starts from the beginning.
    no_keys = np.empty(0, np.int64)
    if time_base and None not in times:
        stamps = np.array(times, np.int64)
        if len(set(times)) == len(times):
            return _Scan(first, stamps, np.flatnonzero(is_key), time_base, ordered=False)
        if np.diff(running_stamps(stamps, time_base, name)).all():
            return _Scan(first, stamps, no_keys, time_base, ordered=False)
    return _Scan(first, np.arange(len(times)), no_keys, 1 / stated_fps, ordered=False)


def _orientation(frame: av.VideoFrame) -> tuple[int, bool]:
    """The quarter turns, and then the mirroring, that the frame's display matrix asks for."""
    matrix = frame.side_data.get(SideData.DISPLAYMATRIX)
    if matrix is None:
        return 0, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].astype(float)
    mirrored = bool(a * d < b * c)
    return round(np.arctan2(-b, -a if mirrored else a) / (np.pi / 2)) % 4, mirrored
