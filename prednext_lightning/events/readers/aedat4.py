"""AEDAT 4: compressed packets of FlatBuffers. The `aedat` package reads them too, but only from a file's start."""

import os
import struct
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import lz4.frame
import numpy as np

from prednext_lightning.errors import VideoError
from prednext_lightning.events.readers.blocks import Block, Blocks, Format, Layout

MAGIC = b"#!AER-DAT4.0\r\n"
_EVENT = np.dtype({"names": list("txyp"), "formats": ["<i8", "<i2", "<i2", "?"], "itemsize": 16})
_DECOMPRESSORS: list[Any] = [None, *[lz4.frame.LZ4FrameDecompressor] * 2, *[zstd.ZstdDecompressor] * 2]
_PACKET_HEADER = struct.Struct("<II")  # its stream and its size
_LARGEST_PACKET = 2**30


def layout(path: str, file: BinaryIO) -> Layout:
    """The stream of events, its sensor and its compression."""
    with _damage_named(path):
        file.seek(len(MAGIC))
        header = _exactly(file, int.from_bytes(file.read(4), "little"))
        compression, table = _number(header, 0, "<I", 0), _number(header, 1, "<q", -1)
        start, length = _vector(header, 2)
        nodes = ElementTree.fromstring(header[start : start + length]).iterfind("node[@name='outInfo']/node")
        streams = [node for node in nodes if node.findtext("attr[@key='typeIdentifier']") == "EVTS"]
        if len(streams) != 1:
            raise VideoError(path, f"it has {len(streams)} streams of events, and must have one")
        width, height = (int(streams[0].findtext(f"node/attr[@key='size{axis}']", "0")) for axis in "XY")
        size = os.fstat(file.fileno()).st_size
        if table > size:
            raise VideoError(path, f"truncated: it has {size} bytes of more than {table}")
        variant = int(streams[0].attrib["name"]) << 8 | compression & 0xFF
        return Layout("aedat4", file.tell(), size if table < 0 else table, width, height, variant)


def _blocks(path: str, layout: Layout, offset: int, state: int) -> Blocks:
    with Path(path).open("rb") as file, _damage_named(path):
        while offset < layout.stop:
            file.seek(offset)
            stream, size = _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))
            offset += _PACKET_HEADER.size + size
            if offset > layout.stop:
                raise EOFError
            if stream == layout.variant >> 8:
                yield _events(_exactly(file, size), _DECOMPRESSORS[layout.variant & 0xFF]), offset, state


def _events(packet: bytes, decompressor: Any) -> Block:
    if decompressor is not None:
        packet = decompressor().decompress(packet, _LARGEST_PACKET)
    table = memoryview(packet)[4:]  # after its own length
    start, length = _vector(table, 0)
    records = np.frombuffer(table, _EVENT, length, start)
    return np.stack([records[name] for name in "txyp"], axis=1, dtype=np.int64)


def _field(table: Any, number: int) -> int | None:
    """Where a field of a FlatBuffer's root table lies, unless it has its default."""
    (root,) = struct.unpack_from("<I", table)
    fields = root - struct.unpack_from("<i", table, root)[0]
    is_listed = 4 + 2 * number < struct.unpack_from("<H", table, fields)[0]
    offset = struct.unpack_from("<H", table, fields + 4 + 2 * number)[0] if is_listed else 0
    return root + offset if offset else None


def _number(table: Any, number: int, kind: str, default: int) -> int:
    return default if (place := _field(table, number)) is None else struct.unpack_from(kind, table, place)[0]


def _vector(table: Any, number: int) -> tuple[int, int]:
    """Where its items start, and how many they are."""
    if (place := _field(table, number)) is None:
        return 0, 0
    place += struct.unpack_from("<I", table, place)[0]
    return place + 4, struct.unpack_from("<I", table, place)[0]


def _exactly(file: BinaryIO, size: int) -> bytes:
    if size > _LARGEST_PACKET or len(data := file.read(size)) < size:
        raise EOFError
    return data


@contextmanager
def _damage_named(path: str) -> Iterator[None]:
    try:
        yield
    except VideoError:
        raise
    except EOFError, LookupError, ValueError, RuntimeError, struct.error, zstd.ZstdError, ElementTree.ParseError:
        raise VideoError(path, "truncated or damaged") from None


FORMATS = {"aedat4": Format(_blocks)}
