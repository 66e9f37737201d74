"""The three kinds of file that a data set can list."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import av
from PIL import Image

from prednext_lightning.events import readers, recording
from prednext_lightning.video.image_files import probe_image, read_image
from prednext_lightning.video.probe import probe
from prednext_lightning.video.reader import pictures
from prednext_lightning.video.sampling import evenly

_IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_VIDEO_SUFFIXES = (
    *(".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)


class Medium(NamedTuple):
    """Videos, images or event recordings.

    Attributes:
        plural: What messages call them.
        suffixes: How their files' names end.
        probe: Checks a file, and packs what the index keeps of it.
        look: Shrinks a few of its frames to 8 x 8 RGB cells. Of events it is a digest, so only equal ones look alike.
        reader: Names the decoder that the index is valid for.
    """

    plural: str
    suffixes: tuple[str, ...]
    probe: Callable[[str], bytes]
    look: Callable[[str], bytes]
    reader: str

    def has(self, name: str) -> bool:
        """Whether a file's name ends as this medium's do."""
        return name.lower().endswith(self.suffixes)


def _probe_video(path: str) -> bytes:
    return probe(path).to_bytes()


def _probe_events(path: str) -> bytes:
    return recording.probe(path).to_bytes()


def _look_of_video(path: str) -> bytes:
    info = probe(path)
    frames = pictures(path, info, evenly(info.frames, 3), "av")
    return b"".join(_cells(Image.fromarray(picture)) * len(places) for places, picture in frames)


def _look_of_image(path: str) -> bytes:
    return _cells(read_image(path))


def _cells(image: Image.Image) -> bytes:
    return image.resize((8, 8), Image.Resampling.BILINEAR).tobytes()


# Each major version of FFmpeg has its own index, as it may time frames differently.
_DECODER = f"avformat{av.library_versions['libavformat'][0]}"
VIDEOS = Medium("videos", _VIDEO_SUFFIXES, _probe_video, _look_of_video, _DECODER)
IMAGES = Medium("images", _IMAGE_SUFFIXES, probe_image, _look_of_image, "pillow")
EVENTS = Medium(
    "recordings", readers.SUFFIXES, _probe_events, partial(recording.digest_of_start, length=8 * 8 * 3), "events1"
)
