"""A hold-out keeps together what comes from one source."""

import logging
from copy import replace

import numpy as np
import pytest

from prednext_lightning import VideoFolder
from prednext_lightning.commands.check import check
from prednext_lightning.data import ClipRequest
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.data.listing.sources import are_occasions, shared_sources
from tests.data.support import SMALL, listed, put, ready
from tests.video.numbered import write

PEOPLE = ["anna", "ben", "cleo", "dev", "eli"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{label}/v_{label}_g0{source}_c0{clip}.avi",
        "{label}/{person}_{label}{clip}.mp4",
        "{label}/myset_{label}_{person}_{clip}.mp4",
        "{label}/person0{source}_{label}_d{clip}_uncomp.avi",
        "{label}/{person}/{clip}.mp4",
        "{label}/videos/{person} {label}/IMG_{source}{clip}.MOV",
        "{label}/{person} ({clip}).mp4",
        "{label}/{source}_{side}.mp4",
        "{label}/{person}-Xq_00001{clip}_00002{clip}.mp4",
    ],
)
def test_a_source_is_told_from_subfolders_and_names(pattern):
    files = [(label, source, clip) for label in ("walk", "High Jump") for source in range(5) for clip in (0, 1)]
    names = [pattern.format(label=a, source=b, person=PEOPLE[b], clip=c, side="lr"[c]) for a, b, c in files]
    keys = shared_sources(names, [label for label, *_ in files])
    assert list(map(keys.index, keys)) == [2 * source for _, source, _ in files]


@pytest.mark.parametrize("stems", ["{}", "IMG_{} VID_{}", "aufnahme{}", "walk_{}", "raw/{}"])
def test_counted_files_share_no_source(stems):
    names = [f"walk/{stem.format(number)}.mp4" for stem in stems.split() for number in range(4)]
    assert set(shared_sources(names, ["walk"] * len(names))) == {None}


def test_a_hold_out_keeps_a_person_on_one_side_and_says_so(tmp_path, caplog, capsys):
    names = [f"{label}/{person}_{label}{n}.mp4" for label in ("run", "walk") for person in PEOPLE for n in (1, 2)]
    root = put(tmp_path / "videos", names)
    put(root, {"list.csv": "path,label\n" + "".join(f"{name},{name.partition('/')[0]}\n" for name in names)})
    with caplog.at_level(logging.INFO):
        for seed, path in enumerate([root, root, root / "list.csv"]):
            test = listed(ready(VideoFolder(path, holdout_seed=seed)), "test")
            assert (len(test), len({name.split("/")[1][:3] for name in test})) == (4, 1)
    assert "20 videos come from 5 sources" in caplog.text and "run/anna_run1.mp4 with 3 more" in caplog.text
    assert len(check(VideoFolder(root, **SMALL), tmp_path / "out")["groups"]) == 5
    assert "anna_run1.mp4: with anna_run2.mp4, anna_walk1.mp4" in capsys.readouterr().out


def test_uneven_groups_leave_every_class_on_both_sides():
    groups = {"a": "ppppqr", "b": "pqrstu", "c": "tu", "d": "p"}
    entries = [Entry(f"{label}{n}", label, recording=x) for label in groups for n, x in enumerate(groups[label])]
    for seed in range(12):
        held = Holdout(0.2, seed, balanced=True).held_out(entries, {})
        sides = {(each.label, side) for each, side in zip(entries, held, strict=True)}
        assert sides == {(label, side) for label in "abc" for side in (False, True)} | {("d", False)}


def test_a_re_encoded_copy_is_one_source_and_a_fixed_camera_is_not(tmp_path):
    room = np.random.default_rng(0).integers(60, 120, (4, 4, 3), np.uint8).repeat(12, 0).repeat(12, 1)
    for number in range(6):
        frames = np.stack([room] * 6)
        for time, frame in enumerate(frames):
            frame[8 * number : 8 * number + 8, 6 * time : 6 * time + 8] = 255
        write(tmp_path / f"{'ab'[number % 2]}/{number}.mp4", frames)
    write(tmp_path / "b/9.avi", frames.repeat(2, 1).repeat(2, 2), "mpeg4")
    assert VideoFolder(tmp_path).catalogue().groups == [[f"{tmp_path}/b/5.mp4", f"{tmp_path}/b/9.avi"]]


def test_pretraining_takes_all_videos_of_folders_that_are_no_classes(tmp_path):
    root = put(tmp_path, [f"{day}/{number}.mp4" for day in ("monday", "tuesday") for number in range(5)])
    pretraining = ClipRequest()
    assert len(ready(VideoFolder(root), request=pretraining).table("train")) == 10
    assert len(ready(VideoFolder(root, holdout=0.2), request=pretraining).table("train")) == 8
    known = ready(VideoFolder(root), request=pretraining).training_marks("train")
    assert ready(VideoFolder(root), "test", replace(pretraining, labelled=True)).seen_in_test(known) == 2

    for names in "day1 day2 misc", "2024-05-01 20240502", "cam_a cam_b", "100GOPRO 101GOPRO", "Session03 Session04":
        assert are_occasions(names.split())
    for names in "day night", "walk run march", "0 1", "class1 class2", "n01440764 n02012849":
        assert not are_occasions(names.split())
