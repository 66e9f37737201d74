"""What is known of a video once it has been probed, in a form compact enough to keep for a whole data set."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.video.clock import running_stamps

type Indices = NDArray[np.int64]

FRAME_FOLDER = "frames"  # the container of a folder of images
_HEADER = struct.Struct("<qiiB?12s12sB??dd")


@dataclass(frozen=True, eq=False)
class VideoInfo:
    """Frame count, geometry and timing of a video, and the frames at which decoding can start.

    Attributes:
        width: Width of the first frame in square pixels, before it is turned upright.
        height: Its height.
        turns: Counter-clockwise quarter turns that make a frame upright.
        mirrored: Whether the turned frame is then mirrored left to right.
        container: FFmpeg's name for the file's format, cut to 12 letters.
        codec: The same for its codec.
        bits: Bits per colour value.
        converted: Whether its pixels are not square, or its colours need a conversion of our own.
        ordered: Whether timestamps follow display order with one frame per packet, so that a timestamp alone says
            which frame a packet holds. Otherwise frames are told apart by counting them.
        time_base: Seconds per timestamp unit.
        fps: Mean frame rate.
        stamps: The timestamp that each frame carries in a plain decode.
        keys: Indices of the frames that a seek may aim at, rising.
    """

    width: int
    height: int
    turns: int
    mirrored: bool
    container: str
    codec: str
    bits: int
    converted: bool
    ordered: bool
    time_base: float
    fps: float
    stamps: Indices
    keys: Indices

    @property
    def frames(self) -> int:
        """The number of frames."""
        return len(self.stamps)

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width of an upright frame."""
        return (self.width, self.height) if self.turns % 2 else (self.height, self.width)

    @property
    def has_clock(self) -> bool:
        """Whether its frames have times. Those of a folder only have an order."""
        return self.container != FRAME_FOLDER

    def times(self) -> NDArray[np.float64]:
        """Seconds from the first frame to each frame."""
        stamps = self.stamps if self.ordered else running_stamps(self.stamps, self.time_base, self.container)
        return (stamps - stamps[0]) * self.time_base

    def to_bytes(self) -> bytes:
        """Pack it. At a steady frame rate that takes about 100 bytes per thousand frames."""
        geometry = self.width, self.height, self.turns, self.mirrored
        coding = self.container.encode(), self.codec.encode(), self.bits, self.converted
        header = _HEADER.pack(self.frames, *geometry, *coding, self.ordered, self.time_base, self.fps)
        steps = np.concatenate([np.diff(self.stamps, prepend=0), np.diff(self.keys, prepend=0)])
        return header + zlib.compress(steps.astype("<i8").tobytes())

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        """Undo `to_bytes`."""
        frames, *header = _HEADER.unpack_from(packed)
        steps = np.frombuffer(zlib.decompress(packed[_HEADER.size :]), "<i8")
        stamps, keys = steps[:frames].cumsum(), steps[frames:].cumsum()
        fields: list[Any] = [each.rstrip(b"\0").decode() if isinstance(each, bytes) else each for each in header]
        fields += [stamps, keys]
        return cls(*fields)
