"""The two kinds of file that a data set can list."""

from collections.abc import Callable
from typing import NamedTuple

import av
from torchvision.datasets.folder import IMG_EXTENSIONS

from prednext_lightning.data.image_files import probe_image
from prednext_lightning.video.probe import probe

_VIDEO_SUFFIXES = (
    *(".3gp", ".asf", ".avi", ".dv", ".flv", ".gif", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv"),
    *(".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m"),
)


class Medium(NamedTuple):
    """Videos or images.

    Attributes:
        plural: What messages call them.
        suffixes: How their files' names end.
        probe: Checks a file, and packs what the index keeps of it.
        reader: Names the decoder that the index is valid for.
    """

    plural: str
    suffixes: tuple[str, ...]
    probe: Callable[[str], bytes]
    reader: str


def _probe_video(path: str) -> bytes:
    return probe(path).to_bytes()


# Each major version of FFmpeg has its own index, as it may time frames differently.
VIDEOS = Medium("videos", _VIDEO_SUFFIXES, _probe_video, f"avformat{av.library_versions['libavformat'][0]}")
IMAGES = Medium("images", IMG_EXTENSIONS, probe_image, "pillow")
