"""Telling a cut-off download from a short video. FFmpeg reads many of both to their end without complaint."""

import os
from pathlib import Path
from typing import BinaryIO

_MATROSKA, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_UNKNOWN_AVI_LENGTH = 0xFFFFFFFF


def is_truncated(path: str | Path) -> bool:
    """Whether an MP4, AVI or Matroska file ends inside a part whose length it states. Other formats state none."""
    with Path(path).open("rb") as file:
        head, size = file.read(128), file.seek(0, os.SEEK_END)
        if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
            return _cut_mp4_box(file, size) in (b"moov", b"moof", b"mdat")  # cameras append other things
        if head[8:12] == b"AVI ":
            return _cut_avi_chunk(file, size) == b"LIST"  # a cut in the index that follows loses no frame
    return head.startswith(_MATROSKA) and _matroska_size(head) > size


def _cut_mp4_box(file: BinaryIO, size: int) -> bytes | None:
    position = 0
    while file.seek(position) + 8 <= size:
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # 0 means "to the end"
            return None
        position += length
        if position > size:
            return header[4:8]
    return None


def _cut_avi_chunk(file: BinaryIO, size: int) -> bytes | None:
    position = 0
    while file.seek(position) + 8 <= size:
        kind, length = file.read(4), int.from_bytes(file.read(4), "little")
        if kind == b"RIFF":
            length = 4  # step inside; writers get its own length wrong
        if not kind.isalnum() or length == _UNKNOWN_AVI_LENGTH:
            return None
        if position + 8 + length > size:
            return kind
        position += 8 + length + length % 2
    return None


def _matroska_size(head: bytes) -> int:
    """Where the file's one segment ends; 0 if it was written as a stream and does not say."""
    before, marker, after = head.partition(_MATROSKA_SEGMENT)
    if not after:
        return 0
    width = 9 - after[0].bit_length()  # an EBML number gives its width in its leading zeros
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(after[:width]) & unknown
    return 0 if length == unknown else len(before) + len(marker) + width + length
