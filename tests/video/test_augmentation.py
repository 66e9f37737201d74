import os
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from prednext_lightning.errors import InputError
from prednext_lightning.video import read_frames
from prednext_lightning.video.augmentation import Augmentation, Colour, Crop, centre_crop
from prednext_lightning.video.clips import fill_clips
from prednext_lightning.video.colour import MEAN, STD, blur_, normalise, recolour, stages
from prednext_lightning.video.reader import video_info
from tests.video.colour_kernels import random_batch
from tests.video.numbered import numbered, packets_decoded

TORCHVISION = {
    "brightness": functional.adjust_brightness,
    "contrast": functional.adjust_contrast,
    "saturation": functional.adjust_saturation,
}


@pytest.fixture(params=["fused", "reference"])
def kernels(request, monkeypatch):
    monkeypatch.setenv("PREDNEXT_KERNELS", request.param)


def apply(colour, pixels):
    """One clip `[T, H, W, 3]` through `recolour`, back in the range 0 to 1."""
    return recolour(pixels[None, None], torch.from_numpy(stages(colour))[None, None])[0, :, 0] * STD + MEAN


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("amounts", [(1.6, 0.4, 1.5), (0.5, 1.6, 0.4)])
def test_colour_equals_torchvisions_in_any_order(kernels, amounts, grey):
    pixels = random_batch()[0][0, 0]
    pixels[0] //= 3  # contrast turns about each frame's own mean
    for jitter in permutations(zip(TORCHVISION, amounts, strict=True)):
        expected = pixels.permute(0, 3, 1, 2) / 255
        for name, amount in jitter:
            expected = TORCHVISION[name](expected, amount)
        if grey:
            expected = functional.rgb_to_grayscale(expected, 3)
        torch.testing.assert_close(apply(Colour(jitter, grey), pixels), expected, atol=2e-6, rtol=0)


def test_hue_turns_about_the_grey_axis_as_torchvision_turns_it(kernels):
    pixels = torch.tensor([[[[200, 50, 50], [90, 90, 90]]]], dtype=torch.uint8)
    turned = apply(Colour((("hue", 1 / 3),)), pixels)
    torch.testing.assert_close(turned, functional.adjust_hue(pixels.permute(0, 3, 1, 2) / 255, 1 / 3))
    assert (turned * 255).round()[0, :, 0].T.tolist() == [[50, 200, 50], [90, 90, 90]]


def test_a_clip_does_not_depend_on_its_batch_or_on_autocast():
    pixels, tables = random_batch()
    with torch.autocast("cpu", torch.bfloat16):
        together = recolour(pixels, tables)
    assert together.dtype == torch.float32
    assert together[1].flatten(0, 1).is_contiguous(memory_format=torch.channels_last)
    for video, view in np.ndindex(pixels.shape[:2]):
        alone = recolour(pixels[video, view][None, None], tables[video, view][None, None])
        assert torch.equal(together[view, :, video], alone[0, :, 0])


def test_no_change_is_plain_normalisation(kernels):
    pixels = random_batch()[0][0]
    expected = (pixels.permute(1, 0, 4, 2, 3) / 255 - 0.45) / 0.225
    torch.testing.assert_close(normalise(pixels), expected)
    torch.testing.assert_close((apply(Colour(), pixels[1]) - MEAN) / STD, expected[:, 1])


@pytest.mark.parametrize("interpret", ["1", pytest.param("0", marks=pytest.mark.weekly)])
def test_the_gpu_kernel_equals_the_reference_and_compiles(interpret):
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.video.colour_kernels"]
    environment = os.environ | {"TRITON_INTERPRET": interpret}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == (["equal"] if interpret == "1" else ["sm_80", "sm_90"]), done.stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_colours():
    pixels, tables = random_batch()
    torch.testing.assert_close(recolour(pixels.cuda(), tables.cuda()).cpu(), recolour(pixels, tables))


def test_blur_equals_torchvisions_and_spares_other_clips():
    sharp = normalise(random_batch()[0][0])
    clips = sharp.clone()
    with torch.autocast("cpu", torch.bfloat16):
        blur_(clips, [1.3, 0.0])
    torch.testing.assert_close(clips[:, 0], functional.gaussian_blur(sharp[:, 0], [9, 9], 1.3))
    assert torch.equal(clips[:, 1], sharp[:, 1])


def test_draws_follow_the_settings():
    rng, augmentation = np.random.default_rng(0), Augmentation(blur=0.5)
    colours = [augmentation.draw_colour(rng) for _ in range(2000)]
    shares = np.mean([(bool(c.jitter), c.grey, c.blur_sigma > 0) for c in colours], axis=0)
    np.testing.assert_allclose(shares, [0.8, 0.2, 0.5], atol=0.03)
    jitters = [dict(colour.jitter) for colour in colours if colour.jitter]
    assert len({tuple(jitter) for jitter in jitters}) == 24
    for name, limits in {"brightness": (0.4, 1.6), "saturation": (0.4, 1.6), "hue": (-0.1, 0.1)}.items():
        amounts = [jitter[name] for jitter in jitters]
        np.testing.assert_allclose((min(amounts), max(amounts)), limits, atol=0.01)


@pytest.mark.parametrize("shape", [(240, 320), (20, 400), (1, 1)])
def test_crops_are_distributed_as_torchvisions(shape):
    torch.manual_seed(0)
    rng, theirs = np.random.default_rng(0), v2.RandomResizedCrop(8, (0.2, 0.766), (0.75, 1.3333))
    ours = np.array([Augmentation().draw_crop(*shape, rng) for _ in range(1500)])
    expected = [list(theirs.make_params([torch.empty(3, *shape)]).values()) for _ in range(1500)]
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(ours[:, :4], 0), statistic(expected, 0), atol=4)
    assert (ours[:, :2] + ours[:, 2:4] <= shape).all()
    assert ours[:, 4].mean() == pytest.approx(0.5, abs=0.04)


def test_clips_equal_torchvisions_crops_and_decode_once(tmp_path):
    path = numbered(tmp_path / "a.mp4", 36, height=240, width=320)
    crops = [Crop(3, 50, 200, 170, flip=True), centre_crop(240, 320), centre_crop(240, 320)]
    indices, info = np.array([range(0, 24, 2), range(12, 24), [20] * 6 + [35] * 6]), video_info(path)
    clips = torch.empty(3, 12, 32, 32, 3, dtype=torch.uint8)
    with packets_decoded() as count:
        fill_clips(clips, path, info, indices, crops)
    assert 0 < count() <= 36
    assert crops[1] == Crop(0, 40, 240, 240)
    for clip, frames, crop in zip(clips, indices, crops, strict=True):
        expected = functional.resized_crop(read_frames(path, frames), *crop[:4], [32, 32])
        torch.testing.assert_close(
            clip.permute(0, 3, 1, 2), expected.flip(3) if crop.flip else expected, atol=1, rtol=0
        )


@pytest.mark.parametrize("setting", [{"flip": 2}, {"hue": 0.6}, {"crop_area": (0.8, 0.2)}, {"blur_sigma": (0, 1)}])
def test_impossible_settings(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Augmentation(**setting)
