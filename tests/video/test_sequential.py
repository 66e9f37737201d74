from itertools import pairwise

import numpy as np
import pytest
import torch

from prednext_lightning import Finetune
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data import DataDescription
from prednext_lightning.data.synthetic import write_video
from prednext_lightning.errors import VideoError
from prednext_lightning.running.timeline import segments
from prednext_lightning.video.augmentation import centre_crop
from prednext_lightning.video.clips import fill_clips
from prednext_lightning.video.reader import video_info
from prednext_lightning.video.sampling import ClipSettings, timeline
from prednext_lightning.video.sequential import clips_in_order


def assert_as_the_loader_reads(path, clip, most=4):
    info, found = video_info(path), list(clips_in_order(path, clip))
    assert found[0].start == 0 and all(a.end == b.start for a, b in pairwise(found))
    assert found[-1].end == pytest.approx(info.times()[-1] + 1 / info.fps, abs=0.05)
    steps = timeline(info, clip.fps)[:: clip.stride]
    for number, each in enumerate(found[:-1][:most]):
        expected = torch.empty(1, *each.pixels.shape, dtype=torch.uint8)
        own = steps[None, number * clip.frames // 2 :][:, : clip.frames]
        fill_clips(expected, path, info, own, [centre_crop(*info.shape)])
        assert np.array_equal(each.pixels, expected[0])


@pytest.mark.parametrize(("frames", "fps"), [(61, None), (61, 11.0), (61, 43.0), (3, None)])
def test_clips_in_order_are_the_loaders(tmp_path, frames, fps):
    write_video(tmp_path / "a.mp4", np.random.default_rng(0).integers(256, size=(frames, 32, 48, 3), dtype=np.uint8))
    assert_as_the_loader_reads(tmp_path / "a.mp4", ClipSettings(4, 2, 16, fps), 99)


def test_a_model_with_no_clip_settings_has_a_timeline(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((5, 32, 48, 3), np.uint8))
    model = Finetune(SEWResNet(width=1))
    model.prepare_for(DataDescription(["a", "b"]))
    (segment,) = segments(model, tmp_path / "a.mp4", None, None, "cpu")
    assert (segment.start, segment.end) == pytest.approx((0, 0.2))


def test_awkward_files_too(real_data):
    compared = 0
    for path in sorted(each for each in (real_data / "odd-videos").rglob("*.*") if each.stat().st_size < 300_000):
        try:
            video_info(path)
        except VideoError:
            continue
        assert_as_the_loader_reads(path, ClipSettings(4, 3, 16, 13.7))
        compared += 1
    assert compared > 5
