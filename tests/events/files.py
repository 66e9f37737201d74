"""Writes events `[N, 4]` of t, x, y and p in each format, from its specification and with none of the readers' code."""

import struct
from compression import zstd

import h5py
import hdf5plugin
import lz4.frame
import numpy as np

FIELDS = np.dtype([("x", "<u2"), ("y", "<u2"), ("polarity", "i1"), ("timestamp", "<u8")])


def random_events(count=3000, seed=0, side=34, start=0, step=40):
    rng = np.random.default_rng(seed)
    times = start + rng.integers(step, size=count).cumsum()
    return np.stack([times, *rng.integers(side, size=(2, count)), rng.integers(2, size=count)], axis=1)


def atis(path, events):
    t, x, y, p = events.T
    path.write_bytes(np.stack([x, y, p << 7 | t >> 16 & 127, t >> 8, t], axis=1).astype(np.uint8).tobytes())


def dvs128(path, events, camera=b"# AEChip: ch.unizh.ini.jaer.chip.retina.DVS128\r\n"):
    t, x, y, p = events.T
    path.write_bytes(b"#!AER-DAT2.0\r\n" + camera + np.stack([y << 8 | x << 1 | p, t], axis=1).astype(">u4").tobytes())


def davis(path, events):
    """A frame's pixel follows each event."""
    t, x, y, p = events.T
    words = np.stack([y << 22 | x << 12 | p << 11, t, 1 << 31 | x, t], axis=1).astype(">u4")
    path.write_bytes(b"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.davis.DAVIS240C\r\n" + words.tobytes())


def aedat3(path, events, per_packet=700):
    parts = [b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n"]
    cuts = {*range(per_packet, len(events), per_packet), *(1 + np.flatnonzero(np.diff(events[:, 0] >> 31)))}
    for packet in np.split(events, sorted(cuts)):
        t, x, y, p = packet.T
        parts.append(struct.pack("<2H6I", 0, 1, 8, 4, 0, 1, 1, 1) + bytes(8))  # a special event
        parts.append(struct.pack("<2H6I", 1, 1, 8, 4, t[0] >> 31, *[len(t)] * 3))
        parts.append(np.stack([x << 17 | y << 2 | p << 1 | 1, t % 2**31], axis=1).astype("<u4").tobytes())
    path.write_bytes(b"".join(parts))


def aedat4(path, events, compression=1):
    xml = (
        b'<dv version="2.0"><node name="outInfo"><node name="0"><attr key="typeIdentifier">EVTS</attr>'
        b'<node name="info"><attr key="sizeX">346</attr><attr key="sizeY">260</attr></node></node></node></dv>'
    )
    header = struct.pack("<I4s5H2xiiqII", 20, b"IOHE", 10, 20, 4, 8, 16, 12, compression, -1, 4, len(xml)) + xml + b"\0"
    parts = [b"#!AER-DAT4.0\r\n", struct.pack("<I", len(header)), header]
    for packet in np.array_split(events, 1 + len(events) // 900):
        records = b"".join(struct.pack("<qhh?3x", *each) for each in packet.tolist())
        table = struct.pack("<I4s3H2xiII", 16, b"EVTS", 6, 8, 4, 8, 4, len(packet)) + records
        packed = {0: bytes, 1: lz4.frame.compress, 3: zstd.compress}[compression](struct.pack("<I", len(table)) + table)
        parts += [struct.pack("<II", 0, len(packed)), packed]
    path.write_bytes(b"".join(parts))


def dat(path, events):
    t, x, y, p = events.T
    words = np.stack([t, p << 28 | y << 14 | x], axis=1).astype("<u4")
    path.write_bytes(b"% Version 2\n% Height 240\n% Width 304\n\x0c\x08" + words.tobytes())


def evt2(path, events):
    t, x, y, p = events.T
    words = np.stack([8 << 28 | t >> 6 & 0xFFFFFFF, p << 28 | (t & 63) << 22 | x << 11 | y], axis=1).astype("<u4")
    changes = np.stack([np.diff(t >> 6, prepend=-1) != 0, np.ones(len(t), bool)], axis=1)
    path.write_bytes(b"% evt 2.0\n% geometry 640x480\n% end\n" + words[changes].tobytes())


def evt3(path, events):
    """Only what changes is sent, and events of one polarity go as vectors."""
    words, high, low, row = [], None, None, None
    for t, x, y, p in events.tolist():
        if t >> 12 != high:
            words += [0x8000 | each & 0xFFF for each in range(t >> 12 if high is None else high + 1, (t >> 12) + 1)]
            low = None
        words += [0x6000 | t & 0xFFF] * (t & 0xFFF != low) + [y] * (y != row)
        words += [0x3800 | x - x % 8, 0x5000 | 1 << x % 8] if p else [0x2000 | x]
        high, low, row = t >> 12, t & 0xFFF, y
    path.write_bytes(b"% format EVT3;height=720;width=1280\n% end\n" + np.array(words, "<u2").tobytes())


def named(events):
    return dict(zip("txyp", events.T, strict=True))


def with_fields(events):
    return np.rec.fromarrays(events.T[[1, 2, 3, 0]], FIELDS)


def hdf5(path, events):
    with h5py.File(path, "w") as file:
        for name, values in named(events).items():
            file.create_dataset(f"events/{name}", data=values, **hdf5plugin.Blosc())


def hdf5_fields(path, events):
    with h5py.File(path, "w") as file:
        file["CD/events"] = with_fields(events)


def in_seconds(path, events):
    t, x, y, p = events.T
    np.save(path, np.stack([x, y, t / 1e6, 2 * p - 1], axis=1))


WRITERS = {
    "atis.bin": atis,
    "dvs128.aedat": dvs128,
    "davis.aedat": davis,
    "version3.aedat": aedat3,
    "lz4.aedat4": aedat4,
    "zstd.aedat4": lambda path, events: aedat4(path, events, 3),
    "plain.aedat4": lambda path, events: aedat4(path, events, 0),
    "td.dat": dat,
    "evt2.raw": evt2,
    "evt3.raw": evt3,
    "stored.npz": lambda path, events: np.savez(path, **named(events)),
    "deflated.npz": lambda path, events: np.savez_compressed(path, event_data=with_fields(events)),
    "columns.npy": np.save,
    "fields.npy": lambda path, events: np.save(path, with_fields(events)),
    "seconds.npy": in_seconds,
    "dsec.h5": hdf5,
    "fields.hdf5": hdf5_fields,
}


def write(path, events, writer=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    (writer or WRITERS.get(path.name, atis))(path, events)
    return path


def write_bars(root, per_class=(4, 2)):
    """N-MNIST's layout. Class 0 is a row of pixels, and class 1 a column."""
    for split, count in zip(("Train", "Test"), per_class, strict=True):
        for number in range(2 * count):
            events = random_events(600, seed=[len(split), number])
            events[:, 2 - number % 2] = 14 + events[:, 2 - number % 2] % 6
            write(root / split / str(number % 2) / f"{number:05}.bin", events)
    return root
