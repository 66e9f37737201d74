"""Stable 64-bit identities of videos. Checkpoints keep them for ever, so these recipes must never change."""

import os
from pathlib import Path

from prednext_lightning.data.listing.catalogue import Entry, digest
from prednext_lightning.video.frame_folder import frame_files

_BLOCKS, _BLOCK_SIZE = 8, 16384


def content_id(path: str | Path) -> int:
    """The digest of a file's size and of 8 blocks of 16 KiB, evenly spaced from its start to its end."""
    if Path(path).is_dir():
        files = frame_files(path)
        ends_and_middle = (content_id(files[place]) for place in (0, len(files) // 2, -1))
        return digest(":".join(map(str, (len(files), *ends_and_middle))).encode())
    with Path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        parts = [size.to_bytes(8, "little")]
        for block in range(_BLOCKS):
            file.seek(max(size - _BLOCK_SIZE, 0) * block // (_BLOCKS - 1))
            parts.append(file.read(_BLOCK_SIZE))
    return digest(b"".join(parts))


def entry_ids(entry: Entry, content: int) -> tuple[int, int]:
    """An entry's identity by content, and by official name if it has one, else by content again."""
    if entry.is_part:
        content = digest(f"{content}:{entry.start:.3f}:{entry.end:.3f}".encode())
    return content, digest(entry.official_name.encode()) if entry.official_name else content
