"""Opening a video file with PyAV, and turning FFmpeg's failures into errors that name the file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from prednext_lightning.errors import VideoError

STANDARD_INPUT = "-"
MAX_WIDTH, MAX_HEIGHT = 8192, 4320
# FFmpeg compares padded sizes, hence the margin. The cap keeps it from decoding a huge frame while it opens the file.
_DECODER_OPTIONS = {"max_pixels": str(MAX_WIDTH * MAX_HEIGHT * 11 // 10)}


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Report any failure of the file system or of FFmpeg as a `VideoError`."""
    try:
        yield
    except FileNotFoundError:
        raise VideoError(path, "missing") from None
    except (av.FFmpegError, OSError) as error:
        raise VideoError(path, f"unreadable ({error.strerror or error})") from None


@contextmanager
def open_video(path: str | Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a file and its main video stream, set to decode on the calling thread alone."""
    # FFmpeg would take what precedes a colon in a name for a protocol.
    url = "pipe:0" if path == STANDARD_INPUT else f"file:{Path(path).absolute()}"
    with reading(path), av.open(url, options=_DECODER_OPTIONS) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.disposition & Disposition.attached_pic:
            raise VideoError(path, "no video stream")
        if stream.cctx is None:
            raise VideoError(path, "its codec has no decoder in PyAV; re-encode it as H.264")
        decoder = stream.cctx
        width, height = (
            (decoder.width, decoder.height)
            if decoder.width or path == STANDARD_INPUT
            else _stated_size(url, stream.index)
        )
        if width * height > MAX_WIDTH * MAX_HEIGHT:
            raise VideoError(
                path,
                f"its {width}x{height} frames are over the limit of {MAX_WIDTH}x{MAX_HEIGHT} pixels "
                "(8K); scale it down",
            )
        for other in container.streams:
            if other is not stream:
                other.discard = Discard.all
        # The loader's workers already fill the cores, and decoder threads do not survive a fork.
        decoder.thread_count = 1
        decoder.options = dict(_DECODER_OPTIONS)
        yield container, stream


def _stated_size(url: str, index: int) -> tuple[int, int]:
    """A stream's width and height, read with every decoder shut out, since one that meets the cap forgets them."""
    with av.open(url, options={"codec_whitelist": "none"}) as container:
        stream = container.streams[index]
        return (stream.cctx.width, stream.cctx.height) if isinstance(stream, av.VideoStream) else (0, 0)


def format_name(container: InputContainer) -> str:
    """Such as "avi", "mov" (MP4 too) or "matroska" (WebM too)."""
    return container.format.name.partition(",")[0]


def demux(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """A stream's packets. PyAV's own generator leaks if it is dropped half-way; this one closes it."""
    yield from container.demux(stream)


def plain_decode(packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """The pictures of a stream, from its start. This defines what frame i is."""
    started = False
    for packet in packets:
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            if started:
                raise
            continue  # a recording may begin between two keyframes
        started = started or bool(frames)
        yield from frames
