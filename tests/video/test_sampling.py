import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prednext_lightning.errors import InputError
from prednext_lightning.video.reader import video_info
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps, timeline, training_steps
from tests.video.numbered import numbered

CLIP = ClipSettings(frames=4, stride=2, size=16)  # spans 7 frames, and its next clip starts 8 later


def draws(length, gap):
    return {tuple(training_steps(length, CLIP, gap, np.random.default_rng(seed)).tolist()) for seed in range(60)}


def test_every_start_that_fits_is_drawn():
    assert draws(9, None) == {(0, 2, 4, 6), (1, 3, 5, 7), (2, 4, 6, 8)}
    assert draws(16, 0) == {tuple(range(0, 16, 2)), tuple(range(1, 17, 2))}
    assert draws(18, 3) == {(0, 2, 4, 6, 11, 13, 15, 17)}
    assert draws(11, -4) == {(0, 2, 4, 6, 4, 6, 8, 10)}


def test_short_videos():
    assert draws(14, 0) == {(0, 2, 4, 6, 7, 9, 11, 13)}  # one less than two clips
    assert draws(9, 0) == {(0, 2, 4, 6, 2, 4, 6, 8)}
    assert draws(6, 0) == {(0, 2, 3, 5) * 2}  # one less than a clip
    assert draws(1, 0) == {(0,) * 8}


def test_test_clips_run_from_start_to_end():
    assert evaluation_steps(27, CLIP, 3).tolist() == [[0, 2, 4, 6], [10, 12, 14, 16], [20, 22, 24, 26]]
    assert evaluation_steps(27, CLIP, 1).tolist() == [[10, 12, 14, 16]]
    assert evaluation_steps(2, CLIP, 2).tolist() == [[0, 0, 1, 1]] * 2


@settings(derandomize=True, deadline=None)
@given(*(st.integers(1, most) for most in (200, 20, 9, 10)), st.integers(0, 30))
def test_clips_stay_inside_the_video_and_in_order(length, frames, stride, clips, gap):
    clip = ClipSettings(frames, stride, 16)
    pair = training_steps(length, clip, gap, np.random.default_rng(0)).reshape(2, frames)
    for steps in (pair, evaluation_steps(length, clip, clips)):
        assert steps.min() >= 0 and steps.max() < length
        assert (np.diff(steps, axis=0) >= 0).all() and (np.diff(steps, axis=1) >= 0).all()


def test_fps_makes_a_step_the_same_time_at_any_rate(tmp_path):
    for rate in (5, 10, 30, 60):
        steps = timeline(video_info(numbered(tmp_path / f"{rate}.mkv", 2 * rate, fps=rate)), fps=10)
        assert len(steps) == 20
        np.testing.assert_allclose(steps / rate, np.arange(20) / 10, atol=0.101 if rate < 10 else 0)


def test_fps_follows_a_variable_rate(tmp_path):
    info = video_info(numbered(tmp_path / "a.mp4", 7, times=[0, 50, 100, 400, 450, 500, 600]))
    assert timeline(info, fps=10).tolist() == [0, 2, 2, 3, 3, 5, 6]


def test_a_part_starts_at_its_start_and_stops_before_its_end(tmp_path):
    info = video_info(numbered(tmp_path / "a.mkv", 90, fps=30))
    assert timeline(info, None, 1 / 3, 2 / 3).tolist() == list(range(10, 20))
    assert timeline(info, 10, 1, 2).tolist() == list(range(30, 60, 3))
    assert timeline(info, None, 2.9, 99).tolist() == [87, 88, 89]
    assert timeline(info, 10, 5, 6).tolist() == []


def test_impossible_settings():
    for settings_ in ({"frames": 0}, {"stride": -1}, {"size": 10**6}, {"fps": 0}, {"fps": float("nan")}):
        with pytest.raises(InputError, match=f"--data.{next(iter(settings_))}"):
            ClipSettings(**{"frames": 4, "stride": 2, "size": 16} | settings_)
    with pytest.raises(InputError, match="above -8"):
        CLIP.next_clip_shift(-8)
