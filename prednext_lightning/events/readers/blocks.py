"""What all readers share. A file is a row of blocks, and reading can start at any whose cursor is known."""

import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.errors import VideoError

BLOCK = 2**15  # records
_LONGEST_LINE = 2**20
_READ_BYTES = os.O_RDONLY | vars(os).get("O_BINARY", 0)

type Block = NDArray[np.int64]  # [N, 4]: t in microseconds, x, y, p
type Blocks = Iterator[tuple[Block, int, int]]  # each with the cursor after it: an offset, and the decoder's state


class Layout(NamedTuple):
    """A file's format, where its events start and end, and its sensor. 0 stands for what it does not say."""

    format: str
    start: int = 0
    stop: int = 0
    width: int = 0
    height: int = 0
    variant: int = 0  # its meaning is the format's own


class Format(NamedTuple):
    """How to read on from a cursor, and after how many microseconds the times start again, if they do."""

    blocks: Callable[[str, Layout, int, int], Blocks]
    period: int = 0


def chunks(path: str, offset: int, record: int) -> Iterator[tuple[bytes, int]]:
    """A file's whole records of `record` bytes, a block at a time, each with the offset after it."""
    file = os.open(path, _READ_BYTES)  # A file object costs as much as decoding a small file.
    try:
        size, _ = os.lseek(file, 0, os.SEEK_END), os.lseek(file, offset, os.SEEK_SET)
        while data := os.read(file, max(min(BLOCK * record, size - offset), 0)):
            if len(data) % record:
                raise VideoError(path, f"truncated, or of another format: it ends within an event of {record} bytes")
            offset += len(data)
            yield data, offset
    finally:
        os.close(file)


def header_lines(file: BinaryIO, line: re.Pattern[bytes], last: bytes) -> str:
    """The lines of text at the start of `file`, which is left at the first byte after them."""
    lines = []
    while line.fullmatch(text := file.readline(_LONGEST_LINE)):
        lines.append(text)
        if text.strip().lower() == last:
            break
    file.seek(sum(map(len, lines)))
    return b"".join(lines).decode(errors="replace")
