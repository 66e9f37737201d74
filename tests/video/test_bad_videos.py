"""Files that cannot be read are refused with the reason, and reading costs no more than it must."""

import ctypes
import gc
import importlib.util
import os
import pickle
import struct
from pathlib import Path

import av
import numpy as np
import pytest

from prednext_lightning.errors import InputError
from prednext_lightning.video import VideoError, av_backend, count_frames, read_frames
from prednext_lightning.video.reader import pictures, video_info
from tests.video.numbered import audio_only, numbered, numbers, packets_decoded, remux, write

linux_only = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(field)).split()[1]) / 1000


def test_each_kind_of_bad_file_has_its_reason(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    (tmp_path / "folder.mp4").mkdir()
    audio_only(tmp_path / "sound.mp4")
    reasons = {"gone": "missing", "empty": "empty", "page": "unreadable", "folder": "unreadable", "sound": "no video"}
    for name, reason in reasons.items():
        with pytest.raises(VideoError, match=f"{name}.mp4: {reason}") as caught:
            count_frames(tmp_path / f"{name}.mp4")
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("index_last.mp4", {}),
        ("index_first.mp4", {"container": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_truncated_file(tmp_path, name, settings):
    path = numbered(tmp_path / name, 200, **settings)
    assert count_frames(path) == 200
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(VideoError, match="truncated;"):
        count_frames(path)


def test_a_stream_dump_or_a_trailer_is_no_truncation(tmp_path):
    for path in (numbered(tmp_path / "a.mp4", 30), numbered(tmp_path / "a.avi", 30, codec="mpeg4")):
        path.write_bytes(path.read_bytes() + b"Some camera's own notes")
        assert count_frames(path) == 30
    assert count_frames(numbered(tmp_path / "live.mkv", 30, container={"live": "1"})) == 30


def test_damage_in_mid_file_is_an_error_and_never_another_frame(tmp_path):
    path = numbered(tmp_path / "a.mp4", 48)
    with av.open(path) as file:
        packet = next(packet for packet in file.demux(video=0) if packet.pts * packet.time_base * 25 == 28)
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(bytes(packet.size))
    assert numbers(read_frames(path, [3, 40])) == [3, 40]
    for index in (28, 32):
        with pytest.raises(VideoError, match=r"a\.mp4"):
            read_frames(path, [index])


@linux_only
def test_frames_over_8k_are_refused_before_any_is_decoded(tmp_path):
    path = write(tmp_path / "huge.avi", [np.zeros((16, 16, 3), np.uint8)], "mjpeg", pix_fmt="yuvj420p")
    data = bytearray(path.read_bytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 16000, 16000)
    struct.pack_into("<ii", data, data.index(b"strf") + 12, 16000, 16000)
    path.write_bytes(data)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmHWM")
    with pytest.raises(VideoError, match=r"huge\.avi: .*limit of 8192x4320"):
        count_frames(path)
    assert megabytes("VmHWM") - before < 50  # one such frame takes 384


def test_an_unknown_and_an_absent_backend(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Choose 'av' or 'decord'"):
        read_frames(tmp_path / "a.mp4", [0], "opencv")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install decord"):
        read_frames(tmp_path / "a.mp4", [0], "decord")


@linux_only
def test_leaving_the_decode_loop_early_leaks_nothing(tmp_path):
    path = numbered(tmp_path / "a.mp4", 30, height=240, width=320)

    def leave_early(times):
        for _ in range(times):
            next(pictures(path, video_info(path), np.arange(14, 30), "av"))
        return megabytes("VmRSS"), len(list(Path("/proc/self/fd").iterdir()))

    gc.disable()  # nothing may wait for the collector
    try:
        (memory_before, files_before), (memory, files) = leave_early(20), leave_early(200)
    finally:
        gc.enable()
    assert files <= files_before
    assert memory - memory_before < 10


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="asks glibc")
def test_reading_leaks_not_even_a_packet(tmp_path):
    """PyAV's demuxer loses 150 bytes each time it is left early, which over an epoch fragments a worker's heap."""

    class Heap(ctypes.Structure):
        _fields_ = (("others", ctypes.c_size_t * 7), ("in_use", ctypes.c_size_t), ("more", ctypes.c_size_t * 2))

    mallinfo2, path = ctypes.CDLL(None).mallinfo2, numbered(tmp_path / "a.mp4", 30)
    mallinfo2.restype, in_use = Heap, []
    for _ in range(4):
        for _ in range(200):
            read_frames(path, [12])
        in_use.append(mallinfo2().in_use)
    assert min(np.diff(in_use)) < 200 * 50


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_clip_from_the_end_of_ten_minutes_decodes_one_clip(tmp_path, suffix, monkeypatch):
    path = remux([numbered(tmp_path / "part.mp4", 60)], tmp_path / f"long{suffix}", repeat=250)
    assert count_frames(path) == 600 * 25
    monkeypatch.setattr(av_backend, "plain_decode", None)
    with packets_decoded() as count:
        assert numbers(read_frames(path, range(-31, 0, 2))) == list(range(29, 60, 2))
    assert count() <= 31 + 12
