"""Timelines, moments, lists of time ranges, and an `embed` that goes on."""

import csv
import shutil
import subprocess

import numpy as np
import pytest

from prednext_lightning import VideoFolder
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.predict import predict
from prednext_lightning.commands.search import Searcher
from prednext_lightning.data.synthetic import write_video
from prednext_lightning.errors import InputError
from prednext_lightning.formats.journal import Journal
from prednext_lightning.tasks.task import Task
from prednext_lightning.video import count_frames, read_frames
from prednext_lightning.video.reader import video_info
from tests.commands.shell import COMMAND, prednext


@pytest.fixture(scope="module")
def joined(shapes, tmp_path_factory):
    """The test videos as one file, and the seconds of each."""
    videos = sorted((shapes / "test").rglob("*.mp4"))
    frames = np.concatenate([read_frames(each, range(count_frames(each))).movedim(1, -1) for each in videos])
    write_video(path := tmp_path_factory.mktemp("joined") / "long.mkv", frames)
    return path, len(frames) / len(videos) / video_info(path).fps


@pytest.fixture
def clips_run(monkeypatch):
    sizes, features = [], Task.features
    monkeypatch.setattr(Task, "features", lambda self, clips: sizes.append(clips.shape[1]) or features(self, clips))
    return sizes


def test_a_timeline_covers_its_file_and_reads_back(firing, joined, tmp_path):
    (path, seconds), out = joined, tmp_path / "segments.csv"
    prednext("predict", firing, path, "--timeline", "--steadiness", 0, "--out", out)
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert len(rows) > 1 and [row["start"] for row in rows] == ["0.0000", *(row["end"] for row in rows[:-1])]
    assert float(rows[-1]["end"]) == pytest.approx(6 * seconds, abs=0.01) and out.with_suffix(".png").exists()
    entries = VideoFolder(out, holdout=0).catalogue().splits["train"]
    assert [(each.label, each.end) for each in entries] == [(row["label"], float(row["end"])) for row in rows]

    with path.open("rb") as file:
        piped = [*COMMAND, "predict", firing, "-", "--timeline", "--steadiness", "0", "--out", tmp_path / "piped.csv"]
        subprocess.run(piped, input=file.read(), check=True, capture_output=True)
    again = list(csv.DictReader((tmp_path / "piped.csv").read_text().splitlines()))
    assert [(row["start"], row["label"]) for row in again] == [(row["start"], row["label"]) for row in rows]


def test_a_list_of_ranges_is_labelled_and_embedded(firing, joined, tmp_path):
    (path, seconds), parts = joined, tmp_path / "parts.csv"
    parts.write_text(f"File;Start;End\r\n{path};0;{seconds}\r\n{path};{5 * seconds};\r\n", encoding="utf-8-sig")
    first, last = predict(firing, parts, tmp_path / "labels.csv", num_workers=0)
    rows = list(csv.DictReader((tmp_path / "labels.csv").read_text().splitlines()))
    assert [(float(row["start"]), row["end"]) for row in rows] == [(0, str(seconds)), (5 * seconds, "")]
    assert first.probabilities != last.probabilities
    assert embed(firing, parts, tmp_path / "x.npz", num_workers=0).ranges.tolist() == [
        [0, seconds],
        [5 * seconds, np.inf],
    ]
    (moment,) = Searcher(firing, tmp_path / "x.npz").search(path, 1, start=5 * seconds)
    assert moment == (str(path), pytest.approx(1), 5 * seconds, None)
    parts.write_text("path\nmissing.mp4\n")
    with pytest.raises(InputError, match=r"\(missing\)\.$"):
        predict(firing, parts, tmp_path / "none.csv")


def test_a_search_answers_with_a_time(firing, joined, tmp_path, capsys):
    path, seconds = joined
    stored = embed(firing, path, tmp_path / "x.npz", window=seconds / 2, num_workers=0)
    assert stored.ranges[-1, 1] == pytest.approx(6 * seconds, abs=0.01) and len(stored.paths) == 23
    best, *others = Searcher(firing, tmp_path / "x.npz").search(path, 4, 2 * seconds, 3 * seconds)
    assert best[1:] == pytest.approx((1, 2 * seconds, 3 * seconds), abs=1e-4)
    assert all(each.end <= best.start or each.start >= best.end for each in others)
    capsys.readouterr()
    prednext("search", firing, tmp_path / "x.npz", path, "--start", 2 * seconds, "--end", 3 * seconds)
    assert capsys.readouterr().out.splitlines()[1].split()[2:] == [
        f"{2 * seconds:.2f}",
        f"{3 * seconds:.2f}",
        str(path),
    ]


def test_embed_does_only_what_is_new_or_changed(firing, shapes, tmp_path, clips_run):
    folder, out = shutil.copytree(shapes / "test", tmp_path / "videos"), tmp_path / "x.npz"
    first = embed(firing, folder, out, clips=1, num_workers=0)
    assert (
        np.array_equal(embed(firing, folder / ".." / "videos", out, num_workers=0).features, first.features)
        and sum(clips_run) == 6
    )
    gone, changed, renamed, *_ = sorted(folder.rglob("*.mp4"))
    others = sorted((shapes / "train").rglob("*.mp4"))
    gone.unlink(), shutil.copy(others[0], changed), renamed.rename(folder / "z.mp4")
    second = embed(firing, folder, out, num_workers=0)
    assert sum(clips_run) == 7 and second.paths.tolist() == sorted(map(str, folder.rglob("*.mp4")))
    np.testing.assert_allclose(second.features, embed(firing, folder, tmp_path / "y.npz", 1, num_workers=0).features)
    assert embed(firing, others[1], out, num_workers=0).paths.tolist() == [*second.paths, str(others[1])]
    changed.write_bytes(b"")
    unread = embed(firing, folder, out, num_workers=0)
    assert unread.left_out.tolist() == [str(changed)] and len(unread.paths) == 6


def test_a_stopped_embed_loses_nothing(firing, shapes, tmp_path, clips_run, monkeypatch):
    options, add = {"clips": 1, "batch_size": 2, "num_workers": 0}, Journal.add

    def add_and_die(self, *given):
        add(self, *given)
        if len(clips_run) == 2:
            with next(self.folder.iterdir()).open("ab") as file:
                file.write(b"half a row")
            raise ConnectionAbortedError

    monkeypatch.setattr(Journal, "add", add_and_die)
    with pytest.raises(ConnectionAbortedError):
        embed(firing, shapes / "test", tmp_path / "x.npz", **options)
    embed(firing, next((shapes / "train").rglob("*.mp4")), tmp_path / "x.npz", **options)
    resumed = embed(firing, shapes / "test", tmp_path / "x.npz", **options)
    assert sum(clips_run) == 7 and [each.name for each in tmp_path.iterdir()] == ["x.npz"]
    assert np.array_equal(resumed.features[1:], embed(firing, shapes / "test", tmp_path / "y.npz", **options).features)
