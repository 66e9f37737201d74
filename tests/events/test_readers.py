import math

import aedat
import evt3
import numpy as np
import pytest
from spikingjelly.datasets import utils as jelly

from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.events import read_events, recording
from prednext_lightning.events.readers.blocks import BLOCK
from tests.events import files
from tests.events.files import WRITERS, random_events, write


def read(path, *seconds):
    return np.stack(read_events(path, *seconds), axis=1)


@pytest.mark.parametrize("name", WRITERS)
def test_any_stretch_of_a_file_is_what_was_written(tmp_path, name):
    events = random_events(2 * BLOCK + 99, start=5000, step=4)
    path, since = write(tmp_path / name, events), events[:, 0] - events[0, 0]
    assert np.array_equal(read(path), events)
    ends = [*since[[1, BLOCK - 1, BLOCK, -1]], *np.random.default_rng(0).integers(since[-1], size=4)]
    for start in ends:
        for end in start, start + 1, start + 60_000, math.inf:
            assert np.array_equal(read(path, start / 1e6, end / 1e6), events[(start <= since) & (since < end)])


def test_a_window_decodes_only_its_own_blocks(tmp_path, monkeypatch):
    path, sizes, steady = write(tmp_path / "evt2.raw", random_events(20 * BLOCK)), [], recording._steady
    read(path, 0, 0)
    monkeypatch.setattr(recording, "_steady", lambda block, *rest: sizes.append(len(block)) or steady(block, *rest))
    assert 0 < len(read(path, 11, 11.01)) < sum(sizes) <= 4 * BLOCK


def test_spikingjelly_reads_the_same(tmp_path):
    for name, load in ("atis.bin", jelly.load_ATIS_bin), ("version3.aedat", jelly.load_aedat_v3):
        theirs = load(path := write(tmp_path / name, random_events()))
        assert np.array_equal(read(path).T, [theirs[key] for key in "txyp"])


def test_real_recordings_equal_those_of_other_readers(real_data):
    folder = real_data / "event-files"
    theirs = evt3.decode_file(str(folder / "evt3.raw"))
    assert np.array_equal(read(folder / "evt3.raw").T, [theirs.t, theirs.x, theirs.y, theirs.p])
    theirs = np.concatenate([each["events"] for each in aedat.Decoder(folder / "dv.aedat4") if "events" in each])
    assert np.array_equal(read(folder / "dv.aedat4").T, [theirs[key] for key in ("t", "x", "y", "on")])
    words = np.frombuffer((folder / "evt2.raw").read_bytes().partition(b"% evt 2.0\n")[2], "<u4")
    assert np.array_equal(read_events(folder / "evt2.raw").y, words[words >> 29 == 0] & 0x7FF)
    assert [len(read(folder / name)) for name in ("dvs128.aedat", "ncars.dat")] == [153456 // 8, 16072 // 8]


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("atis.bin", 23),
        ("evt3.raw", 24),
        ("version3.aedat", 31),
        ("dvs128.aedat", 32),
        ("td.dat", 32),
        ("evt2.raw", 34),
    ],
)
def test_a_clock_that_wraps_goes_on(tmp_path, name, bits):
    events = random_events(2 * BLOCK, start=2**bits - 300_000, step=600 if bits < 30 else 40)
    path = write(tmp_path / name, events)
    assert np.array_equal(read(path), events)
    assert np.array_equal(read(path, 1.0), events[events[:, 0] >= events[0, 0] + 1_000_000])


def test_a_late_event_keeps_its_place_even_across_a_wrap(tmp_path):
    events = random_events(6)
    events[:, 0] = 2**32 + np.array([-90, -95, 4, -3, 8, 20])
    assert (read(write(tmp_path / "td.dat", events))[:, 0] - 2**32).tolist() == [-90, -90, 4, 4, 8, 20]


def test_a_marker_moves_a_bin_files_clock_on(tmp_path):
    path = write(tmp_path / "atis.bin", np.array([[5, 1, 1, 0], [0, 0, 240, 0], [3, 2, 2, 1]]))
    assert read(path).tolist() == [[5, 1, 1, 0], [8195, 2, 2, 1]]


@pytest.mark.parametrize("name", ["atis.bin", "dvs128.aedat", "version3.aedat", "lz4.aedat4", "stored.npz"])
def test_a_clock_that_steps_back_is_named(tmp_path, name):
    with pytest.raises(VideoError, match=rf"{name}: its clock steps back by 0.0\d+ s at event 3000"):
        read(write(tmp_path / name, np.concatenate([random_events(), random_events()])))


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [("td.dat", 304, "304x240"), ("version3.aedat", 128, "128x128"), ("stored.npz", -1, "x=-1")],
)
def test_an_event_outside_the_sensor_is_named(tmp_path, name, x, message):
    events = random_events()
    events[77, 1] = x
    with pytest.raises(VideoError, match=f"{name}: .*{message}"):
        read(write(tmp_path / name, events))


def test_a_file_is_known_by_its_content(tmp_path):
    events = random_events()
    for name, wrong in ("lz4.aedat4", "a.aedat"), ("evt3.raw", "b.dat"), ("td.dat", "c.bin"), ("dsec.h5", "d.npz"):
        assert np.array_equal(read(write(tmp_path / name, events).rename(tmp_path / wrong)), events)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", b"", "empty"),
        ("a.bin", b"1234567", "truncated"),
        ("a.raw", b"<html>", "does not start as"),
        ("a.raw", b"% evt 2.1\n", "EVT 2.1"),
        ("a.raw", b"% evt 3.0\n", "no events"),
        ("a.dat", b"% Version 2\n\x0e\x08", "no DAT file"),
        ("a.aedat", b"#!AER-DAT1.0\r\n", "AEDAT '1.0'"),
        ("a.aedat", b"#!AER-DAT2.0\r\n# AEChip: Cochlea\r\n", "cochlea"),
        ("a.aedat", b"#!AER-DAT2.0\r\n\1\0\0\0\0\0\0\0", "names no DAVIS"),
    ],
)
def test_what_is_no_recording_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=f"{name}: .*{message}"):
        read(tmp_path / name)


def test_arrays_that_are_no_events_are_named(tmp_path):
    columns = files.named(random_events())
    cases = {
        r"holds frames \[3, 2\]": {"frames": np.zeros((3, 2))},
        "one length": columns | {"t": columns["t"][1:]},
        "not finite": columns | {"t": columns["t"] * np.nan},
        "polarity 2": columns | {"p": 2 * columns["p"]},
    }
    for number, (message, arrays) in enumerate(cases.items()):
        np.savez(path := tmp_path / f"{number}.npz", **arrays)
        with pytest.raises(VideoError, match=message):
            read(path)
    with pytest.raises(InputError, match="start <= end"):
        read(path, 2, 1)


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_gives_sound_events_or_a_message(tmp_path, name):
    events, rng = random_events(1500), np.random.default_rng(0)
    whole = write(tmp_path / name, events).read_bytes()
    for trial in range(24):
        data, is_cut = bytearray(whole), trial % 3 == 0
        if is_cut:
            del data[rng.integers(len(data)) :]
        for place in () if is_cut else rng.integers(300 if trial % 2 else len(data), size=3):
            data[place] = rng.integers(256)
        (path := tmp_path / f"{trial}-{name}").write_bytes(data)
        try:
            found = read(path)
        except VideoError as error:
            assert str(error).startswith(str(path))
            continue
        assert (np.diff(found[:, 0]) >= 0).all() and (found[:, 1:] >= 0).all() and found[:, 3].max() <= 1
        assert not is_cut or np.array_equal(found, events[: len(found)])


def test_columns_and_units_that_could_be_misread_are_not(tmp_path):
    p, t, x, y = np.argwhere(np.ones((1, 5, 64, 64))).T
    np.save(tmp_path / "a.npy", np.stack([x, y, t / 1000, p], axis=1))
    assert np.array_equal(read(tmp_path / "a.npy").T, [1000 * t, x, y, p])
    np.savez(tmp_path / "b.npz", t=t, x=x / 64, y=y / 64, p=p)
    np.savez(tmp_path / "c.npz", t=np.random.default_rng(0).permutation(100 * t), x=x, y=y, p=p)
    for name, message in ("b.npz", "must count pixels"), ("c.npz", "not in the order of time"):
        with pytest.raises(VideoError, match=message):
            read(tmp_path / name)
