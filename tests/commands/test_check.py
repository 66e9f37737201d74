import json

import numpy as np
from PIL import Image

from prednext_lightning.cli import main
from prednext_lightning.commands.check import check
from prednext_lightning.data import VideoFolder
from tests.data.support import SMALL, put, video_bytes

ODD = "<b>=1+1 $x^$"


def test_check_reports_on_a_messy_folder(tmp_path, capsys):
    files = {
        f"train/{ODD}/long.mp4": video_bytes(0, 20),
        f"train/{ODD}/one_clip.mp4": video_bytes(1, 10),
        "train/walk/short.mp4": video_bytes(2, 4),
        "train/walk/two_clips.mp4": video_bytes(3, 11),
        "train/walk/empty.mp4": b"",
        "test/walk/copy.mp4": video_bytes(3, 11),
        "test/swim/new.mp4": video_bytes(4, 20),
    }
    root, out = put(tmp_path / "videos", files), tmp_path / "out"
    clip = ["--data.frames", "3", "--data.stride", "2", "--data.augmentation.flip", "0"]
    main(["check", "--data.root", str(root), "--data", "VideoFolder", *clip, "--out", str(out)])

    printed = " ".join(capsys.readouterr().out.replace(f"{root}/", "").split())
    assert f"class train test {ODD} 2 0 walk 2 1 swim 0 1 usable 4 2" in printed
    assert "1 of 5 listed videos are missing or unreadable train/walk/empty.mp4: empty" in printed
    assert "train: a run would stop here" in printed and "test: a run would stop" not in printed
    assert "train/walk/short.mp4: 4 of the 5 frames" in printed
    assert "2 (50.0%) are too short for a separate next clip" in printed
    assert "test/walk/copy.mp4: the same as train/walk/two_clips.mp4" in printed
    record = json.loads((out / "check.json").read_text())
    assert record["splits"]["train"]["per_class"] == {ODD: 2, "walk": 2}
    assert (np.array(Image.open(out / "clips.png")).max(-1) < 30).mean() > 0.2  # the videos are mostly black


def test_options_from_a_yaml_file_saved_on_windows(tmp_path):
    root = put(tmp_path / "vidéos", ["1.mp4", "2.mp4"])
    text = f"\ufeffdata:\r\n  class_path: VideoFolder\r\n  init_args:\r\n    root: {root}\r\n    frames: 3\r\n"
    main(["check", "--config", str(put(tmp_path, {"my.yaml": text}) / "my.yaml"), "--out", str(tmp_path)])
    record = json.loads((tmp_path / "check.json").read_text())
    assert (record["clip"]["frames"], record["splits"]["train"]["usable"]) == (3, 2)


def test_unlabelled_videos_are_one_split_with_no_leak(tmp_path):
    record = check(VideoFolder(put(tmp_path / "videos", ["1.mp4", "2.mp4"]), **SMALL), tmp_path / "out")
    assert (list(record["splits"]), record["splits"]["train"]["per_class"], record["leaks"]) == (["train"], {"": 2}, [])


def test_with_no_usable_video_there_is_a_report_and_no_picture(tmp_path):
    record = check(VideoFolder(put(tmp_path / "videos", {"1.mp4": b""})), tmp_path / "out")
    assert record["splits"]["train"]["bad"] == [(str(tmp_path / "videos/1.mp4"), "empty")]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["check.json"]
