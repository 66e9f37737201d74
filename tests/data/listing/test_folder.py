"""A lab's own recordings, in folders and in CSV files."""

import importlib.util
import logging
import unicodedata

import pytest

from prednext_lightning.data import UCF101, ClipRequest, VideoFolder
from prednext_lightning.errors import InputError
from tests.data.support import SMALL, batches, listed, put, ready, shown, video_bytes

UNLABELLED = ClipRequest()


def test_split_folders(tmp_path):
    put(tmp_path, ["train/a/1.mp4", "train/b/deep/1.mp4", "train/c/1.mp4", "Val/c/1.mp4"])
    data = ready(VideoFolder(tmp_path))
    assert listed(data, "train") == {"train/a/1.mp4": "a", "train/b/deep/1.mp4": "b", "train/c/1.mp4": "c"}
    assert listed(data, "val") == listed(data, "test") == {"Val/c/1.mp4": "c"}
    assert data.table("test").labels.tolist() == [2]

    put(tmp_path, ["test/no_label.mp4"])
    assert list(listed(ready(data, "test"), "test")) == ["Val/c/1.mp4"]
    (tmp_path / "test/no_label.mp4").unlink()
    assert listed(ready(VideoFolder(put(tmp_path, ["test/b/1.mp4"])), "test"), "test") == {"test/b/1.mp4": "b"}


def test_a_checkpoints_classes_decide_the_labels(tmp_path):
    data = VideoFolder(put(tmp_path, ["test/b/1.mp4", "test/c/1.mp4"]))
    ready(data, "test", ClipRequest(labelled=True, classes=["c", "a", "b"]))
    assert (data.classes, data.table("test").labels.tolist()) == (["c", "a", "b"], [2, 0])
    with pytest.raises(InputError, match=r"not among those of the checkpoint \(a, b\): c"):
        ready(data, "test", ClipRequest(labelled=True, classes=["a", "b"]))


def test_clutter_and_awkward_names_change_nothing(tmp_path, caplog):
    accents = unicodedata.normalize("NFD", "café")
    put(tmp_path, [f"train/{accents}/12:30 100%d.MP4", "train/b c/1.mp4", "test/café/1.mp4"])
    clutter = ["train/b c/._1.mp4", "train/.DS_Store", "train/.ipynb_checkpoints/1.mp4", "__MACOSX/train/1.mp4"]
    put(tmp_path, dict.fromkeys([*clutter, "train/b c/sound.mp3"], "x"))
    (tmp_path / "train/b c/loop").symlink_to(tmp_path / "train")
    with caplog.at_level(logging.INFO):
        data = ready(VideoFolder(tmp_path))
    assert listed(data, "train") == {"train/b c/1.mp4": "b c", f"train/{accents}/12:30 100%d.MP4": "café"}
    assert data.table("test").labels.tolist() == [1]
    assert "sound.mp3" in caplog.text and "._1" not in caplog.text


def class_folders(root, count=10):
    return put(root, [f"{label}/{number}.mp4" for label in "ab" for number in range(count)])


def test_class_folders_get_a_seeded_hold_out(tmp_path, monkeypatch):
    data = ready(VideoFolder(class_folders(tmp_path / "here")))
    train, test = listed(data, "train"), listed(data, "test")
    assert list(test) == [
        "a/0.mp4",
        "a/3.mp4",
        "b/0.mp4",
        "b/7.mp4",
    ]  # checkpoints and published scores stand on this choice
    assert len(train) == 16 and not train.keys() & test.keys()
    assert data.val_dataloader() == []
    assert data.summary().items() >= {"tested_on": "holdout", "holdout": 0.2, "holdout_seed": 0}.items()

    monkeypatch.setenv("PL_GLOBAL_SEED", "5")
    assert listed(ready(VideoFolder(class_folders(tmp_path / "there")), request=UNLABELLED), "train") == train
    assert listed(ready(VideoFolder(data.root, holdout_seed=1)), "test") != test
    assert len(listed(ready(VideoFolder(data.root, holdout=0)), "train")) == 20


def test_unlabelled_videos(tmp_path):
    put(tmp_path, ["1.mp4", "day/2.mp4"])
    data = ready(VideoFolder(tmp_path), request=UNLABELLED)
    assert data.classes == []
    assert listed(data, "train") == listed(data, "test") == {"1.mp4": None, "day/2.mp4": None}
    assert listed(ready(VideoFolder(tmp_path / "1.mp4"), "predict", UNLABELLED), "test") == {"1.mp4": None}
    with pytest.raises(InputError, match="needs labels, but 2 of the 2"):
        ready(data)


def test_a_stray_video_among_class_folders_is_named(tmp_path):
    put(class_folders(tmp_path, 2), {"stray.mp4": video_bytes(9, 20)})
    with pytest.raises(InputError, match=r"1 of the 3 train videos have none: \S*stray.mp4\."):
        ready(VideoFolder(tmp_path))


def test_a_wrong_root_and_an_absent_backend_are_different_errors(tmp_path, monkeypatch):
    data = UCF101(tmp_path / "nowhere", backend="decord")
    with pytest.raises(InputError, match=r"nowhere does not exist. Point --data.root at"):
        ready(UCF101(tmp_path / "nowhere"))
    with pytest.raises(InputError, match="no videos under"):
        ready(VideoFolder(tmp_path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install decord"):
        ready(data)


CSV = "path,label,split,start,end\nv/a 1.mp4,café,train,0.2,0.6\nv/b.mp4,<b>=1+1,train,,\nv/c.mp4,café,test,,\n"
SAVED_AS = {
    "clean": CSV,
    "excel": "\ufeff" + CSV.replace("\n", "\r\n").replace("/", "\\") + ",,,,\r\n",
    "german": CSV.replace(",", ";").replace("0.", "0,"),
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", " , "),
    "title": "Recordings, 2024\n\n" + CSV,
    "capitals": CSV.replace("path,label,split", "Path,LABEL,Split").replace("train", "Train"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "extra columns": "".join(f"{number},{line},note\n" for number, line in enumerate(CSV.splitlines())),
    "short rows": CSV.replace(",,\n", "\n"),
    "clock times": CSV.replace("0.2,0.6", "00:00.2,0:00:00.6"),
    "exponents": CSV.replace("0.2,0.6", "2E-01,6e-1"),
    "everyday names": CSV.replace("path,label,split,start,end", "File name,Class,subset,start_time,EndTime"),
    "units": CSV.replace("split,start,end", "partition,Start (s),Stop (ms)").replace("0.6", "600"),
    "a duration": CSV.replace("end", "duration").replace("0.6", "0.4"),
    "a repeated header": CSV.replace("v/c", "\ufeffPath,label,split,start,end\nv/c"),
    "totals": CSV + "Total,12\n,Sum:,3\nGesamt,12\n",
    "a row twice": CSV + "v/c.mp4,café,test,,\n",
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_csv_as_people_save_it(tmp_path, text):
    put(put(tmp_path, ["v/a 1.mp4", "v/b.mp4", "v/c.mp4"]), {"videos.csv": text})
    data = ready(VideoFolder(tmp_path / "videos.csv"))
    assert listed(data, "train") == {"v/a 1.mp4": "café", "v/b.mp4": "<b>=1+1"}
    assert listed(data, "test") == {"v/c.mp4": "café"}
    assert data.table("train").video(0, None).timeline.tolist() == list(range(5, 15))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("what,label\na.mp4,x", "no column named `path`"),
        ("path,label\n", "lists no videos"),
        ("path,gruop\na.mp4,x", "column `gruop` but none named `group`"),
        ("path,subject,group_id\na.mp4,x,y", "both `subject` and `group_id` could be the group"),
        ("path,start_frame,end_frame\na.mp4,1,9", "`start_frame` counts frames"),
        ("path,split,group\na.mp4,train,7\nb.mp4,test,7.0", "line 3: the group '7' is on the other side .* line 2"),
        ("path,label,label\na.mp4,x,y", "two columns named `label`"),
        ("path,label\na.mp4,x,y", "line 2: it has more cells"),
        ('path,label\na.mp4,"x\nb.mp4,y', "line 3: unexpected end"),
        ("path,label\n,x", "line 2: the path is empty"),
        ("path,split\na.mp4,dev", "line 2: the split must be train, val or test, not 'dev'"),
        ("path,split\na.mp4,test\nb.mp4,", "line 3: some rows have a split"),
        ("path,label\na.mp4,Run\nb.mp4,run", "line 3: the label 'run' is spelled 'Run'"),
        ("path,label\na.mp4,run\nb.mp4,run.", "line 3: the label 'run.' is spelled 'run'"),
        ("path,label\na.mp4,NA", "line 2: 'NA' could be a class or a missing label"),
        ("path,label,group,end\na.mp4,x,1,5\na.mp4,x,2,6", "starts at 0 s overlaps"),
        ("path,label\na.mp4,x\na.mp4,y", "line 3: a.mp4 is listed above"),
        ("path;start\na.mp4;1,234", "line 2: '1,234' is not a clear time"),
        ("path;start;end\na.mp4;2,5;1.200", "line 2: '1.200' is not a clear time"),
        ("path,start\na.mp4,-1", "line 2: '-1' is not a clear time"),
        ("path,start,end\na.mp4,5,2", "line 2: the end, 2 s, is not after"),
        ("path,split,start,end\na.mp4,train,0,9\na.mp4,train,1,2\na.mp4,test,8,12", "starts at 8 s overlaps"),
        ("path\né.mp4".encode("cp1252"), "not UTF-8"),
        ("path\na.mp4".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_csv_that_is_unclear(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        VideoFolder(put(tmp_path, {"videos.csv": text}) / "videos.csv").catalogue()


@pytest.mark.parametrize("seed", range(4))
def test_a_hold_out_never_divides_a_group_or_a_recording(tmp_path, seed):
    grouped = [f"{mouse}-{day}.mp4,{'ab'[day % 2]},mouse {mouse}" for mouse in range(5) for day in range(4)]
    parts = [f"{mouse}-all.mp4,{'ab'[day % 2]},,{day},{day + 1}" for mouse in range(5) for day in range(4)]
    for rows in (grouped, parts):
        put(tmp_path, {"videos.csv": "\n".join(["path,label,group,start,end", *rows])})
        splits = VideoFolder(tmp_path / "videos.csv", holdout_seed=seed).catalogue().splits
        train, test = ({entry.path.rpartition("-")[0] for entry in splits[split]} for split in ("train", "test"))
        assert (len(train), len(test), train & test) == (4, 1, set())


def test_a_csv_names_the_columns_that_it_ignores(tmp_path, caplog):
    put(tmp_path, {"videos.csv": "path,class,label,duration,Filmed by\na.mp4,1,x,5,Kim\n"})
    (entry,) = VideoFolder(tmp_path / "videos.csv", holdout=0).catalogue().splits["train"]
    assert (entry.label, entry.end) == ("x", float("inf"))
    assert "ignored: class, duration, filmed_by." in caplog.text


@pytest.mark.parametrize(
    ("groups", "expected"),
    [("7,,8,,7,", "aabbaa"), ("7,7.0,07,8,8,9", "aaabbc"), ("m 1,M_01,m2,m2,,", "aabbcd"), (",1,,2,,3", "abcdef")],
)
def test_groups_as_spreadsheets_save_them(tmp_path, groups, expected):
    rows = [f"{number}.mp4,x,{group}\n" for number, group in enumerate(groups.split(","))]
    put(tmp_path, {"videos.csv": "path,label,group_id\n" + "".join(rows)})
    found = [each.source for each in VideoFolder(tmp_path / "videos.csv", holdout=0).catalogue().splits["train"]]
    assert list(map(found.index, found)) == list(map(expected.index, expected))


def test_times_with_thousands_that_are_plain(tmp_path):
    times = ["1,250.5", "1.250,5", "1\xa0250,5", "１２５０.５", "20:50.5"]
    put(tmp_path, {"videos.csv": "path;end\n" + "".join(f"{n}.mp4;{time}\n" for n, time in enumerate(times))})
    assert [each.end for each in VideoFolder(tmp_path / "videos.csv").catalogue().splits["train"]] == [1250.5] * 5


def test_a_number_is_one_class_however_it_is_spelled(tmp_path):
    put(tmp_path, {"videos.csv": "path,label\na.mp4,1.0\nb.mp4,1\nc.mp4,01\nd.mp4,02\ne.mp4,1.5\nf.mp4,10\n"})
    assert VideoFolder(tmp_path / "videos.csv", holdout=0).catalogue().classes == ["02", "1", "1.5", "10"]


def test_parts_of_a_long_recording(tmp_path):
    text = "path,start,end\nlong.mp4,1,2\nlong.mp4,3,\nlong.mp4,9,10\n"
    put(tmp_path, {"videos/long.mp4": video_bytes(0, 100), "parts.csv": text})
    options = SMALL | {"lists": tmp_path / "parts.csv", "clips_per_video": 20, "skip_bad_files": True}
    data = ready(VideoFolder(tmp_path / "videos", **options), request=UNLABELLED)
    clips = [clip for batch in batches(data, data.train_dataloader()) for clip in shown(batch["views"][0])]
    assert sum(clip[0] >= 25 and clip[-1] < 50 for clip in clips) == sum(clip[0] >= 75 for clip in clips) == 20
    assert len({clip[0] for clip in clips}) > 20
    assert len(set(data.video_ids("train")[:, 0])) == 2
    assert "no frame between 9 s and 10 s" in data.summary()["splits"]["train"]["first_left_out"][0]
