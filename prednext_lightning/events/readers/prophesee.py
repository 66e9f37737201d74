"""Prophesee's EVT 2, EVT 3 and DAT."""

import re
from typing import Any, BinaryIO

import evt3
import numpy as np

from prednext_lightning.errors import VideoError
from prednext_lightning.events.readers.blocks import Block, Blocks, Format, Layout, chunks, header_lines
from prednext_lightning.jit import on_first_call

HEADER_LINE = re.compile(rb"% [^\0-\x08\n\x0e-\x1f]{3,}\n")
_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")  # a DAT file's type of event, and its size
_EVT3_PERIOD = 2**24
_ONE_MORE_EVENT = (0x5001).to_bytes(2, "little")


def layout(path: str, file: BinaryIO) -> Layout:
    """The encoding and the sensor that the header names."""
    header = header_lines(file, HEADER_LINE, b"% end").lower()
    size = re.search(r"^% geometry (\d{1,5})x(\d{1,5})", header, re.MULTILINE)
    sides = (re.search(rf"[ ;]{side}[ =](\d{{1,5}})", header) for side in ("width", "height"))
    width, height = map(int, size.groups() if size else (found[1] if found else 0 for found in sides))
    if not width and (plugin := re.search(r"^% plugin_name \w*?(gen3|gen4|imx636)", header, re.MULTILINE)):
        width, height = (640, 480) if plugin[1] == "gen3" else (1280, 720)
    if encoding := re.search(r"^% (?:evt |format evt)([\d.]+)", header, re.MULTILINE):
        if (version := encoding[1].removesuffix(".0")) not in ("2", "3"):
            raise VideoError(path, f"it is EVT {version}, and only EVT 2.0 and 3.0 are read")
        return Layout(f"evt{version}", file.tell(), 0, width, height)
    if file.read(2) not in _PIXEL_EVENTS:
        raise VideoError(path, "its header names no EVT encoding, and it is no DAT file of pixels' events")
    return Layout("dat", file.tell(), 0, width, height)


def _dat(path: str, layout: Layout, offset: int, state: int) -> Blocks:
    for data, after in chunks(path, offset, 8):
        time, address = np.frombuffer(data, "<u4").reshape(-1, 2).T
        fields = [time, address & 0x3FFF, address >> 14 & 0x3FFF, address >> 28]
        yield np.stack(fields, axis=1, dtype=np.int64), after, state


def _evt2(path: str, layout: Layout, offset: int, high: int) -> Blocks:
    for data, after in chunks(path, offset, 4):
        events = np.empty((len(data) // 4, 4), np.int64)
        count, high = _decode_evt2(np.frombuffer(data, "<u4"), events, high)
        if count < 0:
            raise VideoError(path, "damaged, or not EVT 2: it has a word of no known type")
        yield events[:count], after, high


@on_first_call
def _decode_evt2(words: Any, events: Block, high: int) -> tuple[int, int]:
    """`high` is the latest word with the time's upper bits. Before the first, events have no time and are left out."""
    count = 0
    for word in words:
        kind = word >> 28
        if kind < 2 and high:
            row = np.uint64(count)
            events[row, 0] = (high & 0xFFFFFFF) << 6 | word >> 22 & 0x3F
            events[row, 1], events[row, 2], events[row, 3] = word >> 11 & 0x7FF, word & 0x7FF, kind
            count += 1
        elif kind == 8:
            high = int(word) & 0xFFFFFFFF
        elif kind not in (0, 1, 10, 14, 15):
            return -1, high
    return count, high


def _evt3(path: str, layout: Layout, offset: int, state: int) -> Blocks:
    """The library cannot seek. So one more event reveals its state after a block, and four words restore that."""
    for data, after in chunks(path, offset, 2):
        time, column, row = state >> 24, state >> 12 & 0xFFF, state >> 1 & 0x7FF
        words = [0x8000 | time >> 12 & 0xFFF, 0x6000 | time & 0xFFF, row, 0x3000 | column] if state else []
        found = evt3.Decoder(2048, 2048).feed(np.array(words, "<u2").tobytes() + data + _ONE_MORE_EVENT)
        if len(found):
            events = np.stack([found.t.view(np.int64), found.x, found.y, found.p], axis=1, dtype=np.int64)
            events[:, 0] += time - time % _EVT3_PERIOD
            time, x, y, p = events[-1].tolist()
            state = time % 2**39 << 24 | p << 23 | (x & 0x7FF) << 12 | y << 1 | 1
            yield events[:-1], after, state


FORMATS = {"dat": Format(_dat, 2**32), "evt2": Format(_evt2, 2**34), "evt3": Format(_evt3)}
