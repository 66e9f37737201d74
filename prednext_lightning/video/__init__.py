"""Decoding, clip sampling and augmentation. Nothing here knows of Lightning."""

from prednext_lightning.errors import VideoError
from prednext_lightning.video.reader import count_frames, read_frames

__all__ = ["VideoError", "count_frames", "read_frames"]
