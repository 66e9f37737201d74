"""Telling a cut-off download from a short video. FFmpeg reads both to their end without complaint."""

from pathlib import Path

import av
from av.container import InputContainer

from prednext_lightning.video.container import format_name

_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


def is_truncated(path: str | Path, container: InputContainer, stream: av.VideoStream) -> bool:
    """Whether the file ends before the data that its own structure points to."""
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        head = file.read(128)
    kind = format_name(container)
    entries = stream.index_entries
    if kind == "mov":
        return len(entries) > 0 and entries[-1].pos + entries[-1].size > size
    if kind == "avi":
        # Writers get the length wrong too, so the index, which comes last, must be lacking as well.
        return int.from_bytes(head[4:8], "little") + 8 > size and len(entries) < stream.frames - 2
    if kind == "matroska":
        return _matroska_size(head) > size
    return False


def _matroska_size(head: bytes) -> int:
    """Where the file's one segment ends; 0 if it was written as a stream and does not say."""
    before, marker, after = head.partition(_MATROSKA_SEGMENT)
    if not after:
        return 0
    width = 9 - after[0].bit_length()  # an EBML number gives its width in its leading zeros
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(after[:width], "big") & unknown
    return 0 if length == unknown else len(before) + len(marker) + width + length
