"""AEDAT 2, which jAER writes, and AEDAT 3.1, which cAER does."""

import re
from typing import Any, BinaryIO

import numpy as np

from prednext_lightning.errors import VideoError
from prednext_lightning.events.readers.blocks import BLOCK, Block, Blocks, Format, Layout, chunks, header_lines
from prednext_lightning.jit import on_first_call

MAGIC = b"#!AER-DAT"
_HEADER_LINE = re.compile(rb"#[^\0-\x08\x0e-\x1f]*\n")
_CAMERA = re.compile(r"^#\s*(?:AEChip|Source \d+):\s*(\S+)", re.MULTILINE)
_SENSORS = {
    "dvs128|tmpdiff128": (128, 128),
    "davis240|sbret": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
_PACKET_HEADER, _POLARITY_EVENTS = 7, 1  # in 32-bit words; a packet's type


def layout(path: str, file: BinaryIO) -> Layout:
    """The version, and the camera that the header names."""
    version = file.readline(16).removeprefix(MAGIC).strip().decode(errors="replace")
    if version not in ("2.0", "3.1"):
        raise VideoError(path, f"it is AEDAT {version!r}, and only 2.0, 3.1 and 4.0 are read")
    file.seek(0)
    header = header_lines(file, _HEADER_LINE, b"#!end-header" if version == "3.1" else b"#end of ascii header")
    camera = named[1].lower() if (named := _CAMERA.search(header)) else ""
    width, height = next((size for names, size in _SENSORS.items() if re.search(names, camera)), (0, 0))
    if version == "3.1":
        if (packing := re.search(r"^#Format:\s*(\S+)", header, re.MULTILINE)) and packing[1] != "RAW":
            raise VideoError(path, f"its packets are stored as {packing[1]!r}, and only RAW is read")
        return Layout("aedat3", file.tell(), 0, width, height)
    is_davis = bool(re.search("davis|sbret", camera))
    if camera and not width and not is_davis:
        raise VideoError(path, f"its camera is {camera!r}, and only the addresses of DVS128 and DAVIS are known")
    return Layout("aedat2", file.tell(), 0, width, height, is_davis)


def _version_2(path: str, layout: Layout, offset: int, state: int) -> Blocks:
    for data, after in chunks(path, offset, 8):
        events = np.empty((len(data) // 8, 4), np.int64)
        count = _decode_addresses(np.frombuffer(data, ">u4").astype(np.uint32), events, bool(layout.variant))
        if count < 0:
            raise VideoError(path, "damaged, or not from a DVS128: its header names no DAVIS, but an address is wider")
        yield events[:count], after, state


@on_first_call
def _decode_addresses(words: Any, events: Block, is_davis: bool) -> int:
    """The pixels' events alone: no frames, motion readings or triggers."""
    count = 0
    for record in range(len(events)):
        address, row = words[2 * record], np.uint64(count)
        events[row, 0] = words[2 * record + 1]
        if is_davis:
            events[row, 1], events[row, 2], events[row, 3] = (
                address >> 12 & 0x3FF,
                address >> 22 & 0x1FF,
                address >> 11 & 1,
            )
            count += not address & 0x80000400
        elif address >> 16:
            return -1
        else:
            events[row, 1], events[row, 2], events[row, 3] = address >> 1 & 0x7F, address >> 8 & 0x7F, address & 1
            count += not address & 0x8000
    return count


def _version_3(path: str, layout: Layout, offset: int, done: int) -> Blocks:
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    while offset < len(data):
        events = np.empty((BLOCK, 4), np.int64)
        count, offset, done = _decode_packets(data, events, offset, done)
        if count < 0:
            raise VideoError(path, f"truncated or damaged, in the packet at byte {offset}")
        yield events[:count], offset, done


@on_first_call
def _decode_packets(data: Any, events: Block, offset: int, done: int) -> tuple[int, int, int]:
    """Fill `events`, from the packet at `offset` of which `done` events were read. Returns the count and the cursor."""
    count = 0
    while offset < len(data):
        body = offset + 4 * _PACKET_HEADER
        if body > len(data):
            return -1, offset, done
        header = data[offset:body].view(np.int32)
        size, overflows, capacity, number = np.int64(header[1]), np.int64(header[3]), header[4], header[5]
        is_wanted, end = header[0] & 0xFFFF == _POLARITY_EVENTS, body + size * capacity
        if size < 1 or not 0 <= number <= capacity or end > len(data) or (is_wanted and size != 8):
            return -1, offset, done
        if is_wanted:
            words = data[body:end].view(np.uint32)
            for record in range(done, number):
                if count == len(events):
                    return count, offset, record
                address, time, row = words[np.uint64(2 * record)], words[np.uint64(2 * record + 1)], np.uint64(count)
                events[row, 0], events[row, 3] = overflows << 31 | time, address >> 1 & 1
                events[row, 1], events[row, 2] = address >> 17, address >> 2 & 0x7FFF
                count += address & 1  # A filter marks the events that it has removed.
        offset, done = end, 0
    return count, offset, done


FORMATS = {"aedat2": Format(_version_2, 2**32), "aedat3": Format(_version_3)}
