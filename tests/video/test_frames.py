"""Frame i is the i-th picture of a plain decode, on both backends."""

import importlib.util
import os
import struct

import numpy as np
import pytest
import torch

from prednext_lightning.video import VideoError, av_backend, count_frames, read_frames
from prednext_lightning.video.info import VideoInfo
from prednext_lightning.video.reader import video_info
from tests.video.numbered import as_rgb, decoded, numbered, numbers, picture, plain_frames, remux, write

FRAMES = 70
UNEVEN = np.cumsum([0] + [20 + 37 * (i % 5) + 900 * (i == 30) for i in range(FRAMES - 1)]).tolist()
MPEG4 = {"codec": "mpeg4", "max_b_frames": 2, "gop_size": 12, "qmax": 3}
OPEN_GOP = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
KINDS = {
    "b_frames.mp4": {},
    "b_frames.mkv": {},
    "b_frames.ts": {},
    "b_frames.flv": {},
    "h264_b_frames.avi": {},
    "raw.h264": {},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.mkv": {"options": OPEN_GOP},
    "intra_refresh.mp4": {"options": {"x264-params": "keyint=12:intra-refresh=1:scenecut=0:ref=1"}},
    "interlaced.mp4": {"options": {"x264-params": "keyint=12:tff=1"}},
    "fragmented.mp4": {"container": {"movflags": "frag_keyframe+empty_moov"}},
    "variable_rate.mp4": {"times": UNEVEN},
    "variable_rate.mkv": {"times": UNEVEN},
    "late_start.mp4": {"times": [5000 + 40 * i for i in range(FRAMES)]},
    "late_start.mkv": {"times": [5000 + 40 * i for i in range(FRAMES)]},
    "vp8.webm": {"codec": "libvpx", "gop_size": 12},
    "vp9.webm": {"codec": "libvpx-vp9", "gop_size": 12, "options": {"cpu-used": "8"}},
    "hevc.mp4": {"codec": "libx265", "height": 64, "options": {"x265-params": "keyint=12:log-level=none:pools=none"}},
    "mpeg4_b_frames.avi": MPEG4,
    "mpeg4_b_frames.mp4": MPEG4,
    "mpeg2.mpg": MPEG4 | {"codec": "mpeg2video"},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
}
# Where nothing marks a frame for a seek to aim at, reads start from the beginning.
UNSEEKABLE = {"raw.h264", "intra_refresh.mp4"}

HAS_DECORD = importlib.util.find_spec("decord") is not None
backends = pytest.mark.parametrize(
    "backend", ["av", pytest.param("decord", marks=pytest.mark.skipif(not HAS_DECORD, reason="needs decord"))]
)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    return {name: numbered(folder / name, FRAMES, **settings) for name, settings in KINDS.items()}


def read_or_refusal(path, indices, backend):
    """The frames, or None if decord was refused with the cure."""
    try:
        return read_frames(path, indices, backend)
    except VideoError as error:
        assert backend == "decord" and "av backend" in str(error) and path.name in str(error)
        return None


@backends
@pytest.mark.parametrize("name", KINDS)
def test_exactly_the_frames_asked_for(kinds, name, backend):
    assert count_frames(kinds[name]) == FRAMES
    for indices in ([50, 3, 3, FRAMES - 1], [11, 12, 13], [23], list(range(5, FRAMES, 8))):
        frames = read_or_refusal(kinds[name], indices, backend)
        assert (frames is None) == (backend == "decord" and name in ("b_frames.ts", "raw.h264"))
        assert frames is None or numbers(frames) == indices


@pytest.mark.parametrize("name", KINDS)
def test_a_seek_to_any_frame_gives_the_plain_decodes_pixels(kinds, name, monkeypatch):
    if name not in UNSEEKABLE:
        monkeypatch.setattr(av_backend, "plain_decode", None)  # falling back to it would now raise
    expected = plain_frames(kinds[name])
    for indices in ([i, (i * 7) % FRAMES] for i in range(FRAMES)):
        np.testing.assert_array_equal(read_frames(kinds[name], indices), expected[indices])


def test_shape_and_indices(kinds):
    path = kinds["b_frames.mp4"]
    frames = read_frames(str(path), np.array([-1, 0]))
    assert (frames.shape, frames.dtype, numbers(frames)) == ((2, 3, 48, 80), torch.uint8, [FRAMES - 1, 0])
    assert read_frames(path, []).shape == (0, 3, 48, 80)
    assert numbers(read_frames(path, torch.tensor([4, 2]))) == [4, 2]
    with pytest.raises(ValueError, match="has 70 frames, so there is no frame 70"):
        read_frames(path, [70])
    with pytest.raises(ValueError, match="whole numbers"):
        read_frames(path, [1.5])


def test_info_survives_packing(kinds):
    info = video_info(kinds["variable_rate.mkv"])
    again = VideoInfo.from_bytes(info.to_bytes())
    for name, value in vars(info).items():
        np.testing.assert_array_equal(getattr(again, name), value)
    np.testing.assert_allclose(again.times() * 1000, UNEVEN)


@backends
def test_a_header_that_counts_too_many(tmp_path, backend):
    path = numbered(tmp_path / "long_header.avi", 30, **MPEG4)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, 45)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 45)
    path.write_bytes(data)
    assert count_frames(path) == 30
    assert numbers(read_frames(path, range(22, 30), backend)) == list(range(22, 30))


@backends
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_recording_that_begins_between_keyframes(kinds, tmp_path, suffix, backend, monkeypatch):
    path = remux([kinds["b_frames.mp4"]], tmp_path / f"cut{suffix}", keep=lambda number: number >= 5)
    assert count_frames(path) == FRAMES - 12
    frames = read_or_refusal(path, [0, 30, -1], backend)
    assert frames is None or numbers(frames) == [12, 42, FRAMES - 1]
    monkeypatch.setattr(av_backend, "plain_decode", None)
    assert numbers(read_frames(path, [30])) == [42]


@backends
def test_b_frames_stamped_in_decoding_order(kinds, tmp_path, backend):
    path = remux([kinds["b_frames.mp4"]], tmp_path / "from_avi.mp4", restamp=lambda number: (number, number))
    assert numbers(read_frames(path, [1, 2, 26, 51], backend)) == [1, 2, 26, 51]


@backends
@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_rotation_is_applied(tmp_path, degrees, backend):
    stored = [np.rot90(picture(i), -degrees // 90) for i in range(8)]
    path = write(tmp_path / "phone.mp4", stored, prepare=lambda _, video: video.set_display_rotation(degrees))
    frames = read_frames(path, [7, 1], backend)
    assert (frames.shape, numbers(frames)) == ((2, 3, 48, 80), [7, 1])


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_mirroring_is_applied(tmp_path, degrees):
    stored = [np.rot90(picture(i)[:, ::-1], -degrees // 90) for i in range(8)]
    path = write(tmp_path / "a.mp4", stored, prepare=lambda _, video: video.set_display_rotation(degrees, hflip=True))
    assert numbers(read_frames(path, [7, 1])) == [7, 1]


@backends
@pytest.mark.parametrize(
    ("size", "settings"),
    [
        ((48, 80), {"pix_fmt": "yuv420p10le"}),
        ((48, 80), {"pix_fmt": "yuv444p"}),
        ((48, 80), {"color_range": 2}),
        ((48, 80), {"colorspace": 1}),
        ((48, 80), {"pix_fmt": "yuv420p10le", "color_range": 2, "colorspace": 1}),
        ((47, 79), {"pix_fmt": "yuv444p"}),
    ],
)
def test_colours_are_right(tmp_path, size, settings, backend):
    colours = np.array([(220, 30, 40), (20, 200, 60), (30, 50, 230), (8, 8, 8), (247, 247, 247)], np.uint8)
    path = write(tmp_path / "flat.mp4", [np.tile(c, (*size, 1)) for c in colours], options={"qp": "1"}, **settings)
    frames = read_or_refusal(path, range(5), backend)
    assert (frames is None) == (backend == "decord" and "10le" in settings.get("pix_fmt", ""))
    if frames is not None:
        assert frames.shape == (5, 3, *size)
        assert np.abs(frames.numpy() - colours[..., None, None].astype(int)).max() <= 4


@backends
@pytest.mark.parametrize("suffix", [".ts", ".mkv"])
def test_a_size_change_in_mid_stream(tmp_path, suffix, backend):
    parts = [numbered(tmp_path / "small.ts", 24), numbered(tmp_path / "large.ts", 24, 24, height=96, width=160)]
    frames = read_or_refusal(remux(parts, tmp_path / f"joined{suffix}"), [3, 23, 24, 47], backend)
    assert frames is None or (frames.shape, numbers(frames)) == ((4, 3, 48, 80), [3, 23, 24, 47])


@backends
def test_a_tag_that_is_not_utf8(tmp_path, backend):
    path = numbered(tmp_path / "tag.avi", 5, prepare=lambda file, _: file.metadata.update(title="cafeX"), **MPEG4)
    path.write_bytes(path.read_bytes().replace(b"cafeX", b"caf\xe9\xff"))
    assert numbers(read_frames(path, [4], backend)) == [4]


@backends
def test_awkward_names(tmp_path, backend, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("12:30 café.MP4", "100%d done.mp4", "-a (b)[c]&d;#e.mp4"):
        numbered(tmp_path / name, 3)
        assert numbers(read_frames(name, [2], backend)) == [2]


def test_real_files(real_data):
    paths = [
        *(path for path in sorted(real_data.glob("odd-videos/*/*")) if path.suffix != ".mp3"),
        *sorted(real_data.glob("hmdb51-sample/videos/*/*")),
        *sorted(real_data.glob("kinetics-sample/val/*"))[:1],
        *sorted(real_data.glob("ucf101-sample/UCF-101/*/*"))[:: 1 if os.environ.get("PREDNEXT_TEST_ALL") else 4],
        *sorted(real_data.glob("ucf10-small/UCF-101/*/*"))[::200],
    ]
    refused = set()
    for path in paths:
        count = len(plain := decoded(path))
        assert count_frames(path) == count, path
        for indices in (np.array([50, 3, 3, -1]) % count, [2 * count // 3]):
            expected = as_rgb(plain[index] for index in indices)
            assert np.array_equal(read_frames(path, indices), expected), path
            if HAS_DECORD and (frames := read_or_refusal(path, indices, "decord")) is not None:
                assert np.abs(frames.numpy().astype(int) - expected).max() <= 2, path
            else:
                refused.add(path.name)
    assert not HAS_DECORD or refused == {"av1_video.mkv", "h264_10bits.mp4"}
