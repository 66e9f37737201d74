"""HDR, uncommon colour matrices, oblong pixels, and clocks that jump."""

from fractions import Fraction

import av
import numpy as np
import pytest

from prednext_lightning.video import VideoError, count_frames, read_frames
from prednext_lightning.video.reader import video_info
from prednext_lightning.video.sampling import timeline
from tests.video.numbered import numbered, numbers

PQ, HLG = 16, 18


def flat(path, colours, matrix, transfer=2):
    """Lossless frames of these luma and chroma signals, with BT.2020's primaries."""
    tags = {"colorspace": matrix, "color_trc": transfer, "color_primaries": 9, "color_range": 1}
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=25, options={"qp": "0"})
        for name, value in (tags | {"width": 16, "height": 16, "pix_fmt": "yuv444p10le"}).items():
            setattr(stream.cctx, name, value)
        for colour in colours:
            frame = av.VideoFrame(16, 16, "yuv444p10le")
            for plane, level in zip(
                frame.planes, np.add(np.multiply(colour, [876, 896, 896]), [64, 512, 512]), strict=True
            ):
                plane.update(np.full(plane.buffer_size // 2, round(level), "<u2"))
            for name, value in tags.items():
                setattr(frame, name, value)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def colours_of(path):
    return read_frames(path, range(count_frames(path)))[..., 8, 8].numpy().astype(int)


# Black, 18% grey, reference white and the peak.
@pytest.mark.parametrize(
    ("matrix", "transfer", "levels"), [(9, PQ, [0.411, 0.58]), (14, PQ, [0.411, 0.58]), (9, HLG, [0.436, 0.75])]
)
def test_hdr_is_tone_mapped(tmp_path, matrix, transfer, levels):
    path = flat(tmp_path / "hdr.mp4", [(level, 0, 0) for level in (0, *levels, 1)], matrix, transfer)
    assert np.abs(colours_of(path) - np.array([0, 125, 247, 255])[:, None]).max() <= 5


def test_hdr_gets_the_usual_primaries_under_either_matrix(tmp_path):
    shown = np.array([200, 110, 70])
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = to_bt2020 @ (shown / 255) ** 2.4 * 203 / 10000

    def encoded(light):
        return ((0.8359 + 18.8516 * light**0.1593) / (1 + 18.6875 * light**0.1593)) ** 78.8438

    (r, _, b), y = encoded(light), encoded(light) @ [0.2627, 0.678, 0.0593]
    long, medium, short = encoded(np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) @ light / 4096)
    ictcp = (
        (long + medium) / 2,
        1.6138 * long - 3.3235 * medium + 1.7097 * short,
        4.3782 * long - 4.2456 * medium - 0.1326 * short,
    )
    for matrix, signal in (9, (y, (b - y) / 1.8814, (r - y) / 1.4746)), (14, ictcp):
        assert np.abs(colours_of(flat(tmp_path / f"{matrix}.mp4", [signal], matrix, PQ)) - shown).max() <= 6


def test_uncommon_matrices_give_the_right_colour(tmp_path):
    r, g, b = shown = np.array([200, 110, 70]) / 255
    y = 1.099 * (((shown + 0.099) / 1.099) ** (1 / 0.45) @ [0.2627, 0.678, 0.0593]) ** 0.45 - 0.099
    signals = {8: (g / 2 + (r + b) / 4, g / 2 - (r + b) / 4, (r - b) / 2), 10: (y, (b - y) / 1.9404, (r - y) / 0.9936)}
    for matrix, signal in signals.items():
        assert np.abs(colours_of(flat(tmp_path / f"{matrix}.mp4", [signal], matrix)) - 255 * shown).max() <= 3


def test_a_matrix_that_nothing_converts_is_named_when_the_file_is_indexed(tmp_path):
    with pytest.raises(VideoError, match=r"cinema\.mp4: its colours cannot be converted"):
        count_frames(flat(tmp_path / "cinema.mp4", [(0.5, 0, 0)], matrix=11))


@pytest.mark.parametrize(("aspect", "width"), [("3/2", 120), ("3/4", 60), ("4096/4083", 80)])
def test_pixels_are_made_square(tmp_path, aspect, width):
    frames = read_frames(numbered(tmp_path / "a.mp4", 4, sample_aspect_ratio=Fraction(aspect)), [3])
    assert (frames.shape[-2:], numbers(frames)) == ((48, width), [3])


@pytest.mark.parametrize(("start", "step"), [(5000, 40), (5500, 20), (1000, 40), (5010, 40), (90000, 40)])
def test_recordings_joined_with_cat_have_one_clock(tmp_path, start, step):
    first = numbered(tmp_path / "first.ts", 25, times=range(5000, 6000, 40))
    second = numbered(tmp_path / "second.ts", 1000 // step, 25, times=range(start, start + 1000, step))
    (path := tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    info = video_info(path)
    assert numbers(read_frames(path, timeline(info, None, 0.92, 1.08))) == list(range(23, 25 + 80 // step))
    assert numbers(read_frames(path, timeline(info, 2.5))) == [0, 10, 20, 25 + 200 // step, 25 + 600 // step]
