"""Exact frames from PyAV. Each seek and skip is checked against the index, and gives way to a plain decode."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from prednext_lightning.errors import VideoError
from prednext_lightning.video.container import demux, open_video, plain_decode, reading
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.rgb import to_rgb, upright


class _LostTrack(Exception):
    """The decoder did not give the frame that the index promised."""


def decode(path: str | Path, info: VideoInfo, wanted: Indices) -> Iterator[NDArray[np.uint8]]:
    """Yield the frames `wanted` (rising, no repeats) as upright RGB `[H, W, 3]`."""
    reformatter = VideoReformatter()
    for frame in _exact_frames(path, info, wanted):
        # Naming the size brings a stream that changes it back to that of its first frame.
        with reading(path):
            picture = to_rgb(frame, info.width, info.height, reformatter)
        yield upright(picture, info.turns, info.mirrored)


def _exact_frames(path: str | Path, info: VideoInfo, wanted: Indices) -> Iterator[av.VideoFrame]:
    pending = deque(wanted.tolist())
    with open_video(path) as (container, stream), suppress(_LostTrack, av.FFmpegError):
        for frame in _seeking_decode(container, stream, info, wanted):
            pending.popleft()
            yield frame
    if not pending:
        return
    with open_video(path) as (container, stream):
        for index, frame in enumerate(plain_decode(demux(container, stream))):
            if index > pending[0] or (info.ordered and frame.pts != info.stamps[index]):
                raise VideoError(path, f"damaged at frame {index}")
            if index == pending[0]:
                pending.popleft()
                yield frame
                if not pending:
                    return
    raise VideoError(path, f"ends before frame {pending[0]} of {info.frames}")


def _seeking_decode(
    container: InputContainer, stream: av.VideoStream, info: VideoInfo, wanted: Indices
) -> Iterator[av.VideoFrame]:
    if not len(info.keys):
        raise _LostTrack
    key_before = np.concatenate([[0], info.keys])[np.searchsorted(info.keys, wanted, side="right")]
    # A new run starts wherever a keyframe lets us jump over frames that nobody wants.
    run_starts = np.flatnonzero(key_before[1:] > wanted[:-1] + 1) + 1
    if key_before[0] > 0 and info.codec in ("mpeg4", "h264"):
        _read_first_headers(container, stream)
    for keys, run in zip(np.split(key_before, run_starts), np.split(wanted, run_starts), strict=True):
        key = int(keys[0])
        packets = _seek(container, stream, info, key) if key else demux(container, stream)
        yield from _decode_run(stream, packets, info, key, run)


def _read_first_headers(container: InputContainer, stream: av.VideoStream) -> None:
    """Only the first packet may name the encoder, whose known faults the decoder has to copy."""
    stream.cctx.skip_frame = "ALL"
    with suppress(av.InvalidDataError):
        next(demux(container, stream)).decode()
    stream.cctx.skip_frame = "DEFAULT"


def _seek(container: InputContainer, stream: av.VideoStream, info: VideoInfo, key: int) -> Iterator[av.Packet]:
    """The packets from keyframe `key` on."""
    stamp = int(info.stamps[key])
    earlier_key = info.keys[max(int(np.searchsorted(info.keys, key)) - 2, 0)]
    # Containers that seek by decoding time, or by bisection, can land too late. Skipping packets costs little.
    for target in (stamp, int(info.stamps[earlier_key]) - round(1 / info.time_base)):
        with suppress(av.FFmpegError):
            container.seek(target, stream=stream)
            packets = demux(container, stream)
            for packet in packets:
                if packet.pts == stamp:
                    return chain([packet], packets)
                if packet.dts is not None and packet.dts > stamp:
                    break
    raise _LostTrack


def _decode_run(
    stream: av.VideoStream, packets: Iterator[av.Packet], info: VideoInfo, key: int, run: Indices
) -> Iterator[av.VideoFrame]:
    """Decode from frame `key` to the end of `run`, and yield the frames of `run`."""
    expected = deque(info.stamps[key : run[-1] + 1].tolist())
    wanted = set(info.stamps[run].tolist())
    # Only H.264's mark on a picture that no other refers to is binding; HEVC's holds within one layer.
    may_skip = info.ordered and info.codec == "h264"
    key_stamp = expected[0]
    if may_skip:
        frames = _sparse_decode(stream.cctx, packets, wanted | {key_stamp})
    else:
        frames = (frame for packet in packets for frame in packet.decode())
    # Frames shown before the keyframe are built on pictures that we jumped over.
    for frame in dropwhile(lambda frame: key and frame.pts is not None and frame.pts < key_stamp, frames):
        if key and frame.pts == key_stamp and not frame.key_frame:
            raise _LostTrack
        while may_skip and expected[0] not in (frame.pts, key_stamp) and expected[0] not in wanted:
            expected.popleft()
        if frame.pts != expected.popleft() or frame.is_corrupt:
            raise _LostTrack
        if frame.pts in wanted:
            yield frame
        if not expected:
            return
    raise _LostTrack


def _sparse_decode(
    decoder: av.VideoCodecContext, packets: Iterator[av.Packet], stamps: set[int | None]
) -> Iterator[av.VideoFrame]:
    """Decode the packets with these `stamps`, and of those before them only the ones that others may refer to."""
    for packet in packets:
        decoder.skip_frame = "DEFAULT" if packet.pts in stamps else "NONREF"
        stamps.discard(packet.pts)
        yield from packet.decode()
        if not stamps:
            yield from decoder.decode(None)
            return
