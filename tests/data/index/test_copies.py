"""Byte-identical files on both sides of a split."""

import json

import pytest

from prednext_lightning import UCF101, Finetune, ImageFolder, ImageNet, Retrieval, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.errors import InputError
from tests import toy
from tests.data.support import SMALL, listed, put, ready, video_bytes
from tests.images import write_images

LAST = "checkpoints/last.ckpt"
NAMES = [f"{'ab'[number % 2]}/v{number}.avi" for number in range(8)]


def fit(folder, data):
    toy.trainer(folder).fit(Finetune(SEWResNet(width=2)), data)
    return folder / LAST


def scores(model, folder, data):
    toy.trainer(folder).test(model, datamodule=data)
    return json.loads((folder / "results.json").read_text())


@pytest.fixture
def ucf(tmp_path):
    """Split 1 tests on v6 and v7, and split 2 on v4 and v5. v6 is a copy of v0."""
    lists = {"classInd.txt": "1 a\n2 b\n"}
    for split, test in (1, NAMES[6:]), (2, NAMES[4:6]):
        lists[f"trainlist0{split}.txt"] = "\n".join(name for name in NAMES if name not in test)
        lists[f"testlist0{split}.txt"] = "\n".join(test)
    return put(put(tmp_path / "ucf", NAMES), lists | {NAMES[6]: video_bytes(0, 20)})


def test_an_official_split_is_scored_whole_and_its_copies_are_named(ucf, tmp_path):
    path = fit(tmp_path / "run", UCF101(ucf, **SMALL))
    for model in Finetune.load_from_checkpoint(path), Retrieval(pretrained=path):
        found = scores(model, tmp_path / "run", UCF101(ucf, **SMALL))
        assert (found["videos"], found["seen_videos"]) == (2, 0)
        assert found["copies"] == [{"scored": "a/v6.avi", "trained": "a/v0.avi"}]


@pytest.mark.parametrize(("other", "seen"), [("split", 2), ("set", 1)])
def test_training_elsewhere_on_an_official_test_video_is_still_refused(other, seen, ucf, tmp_path):
    data = UCF101(ucf, split=2, **SMALL) if other == "split" else VideoFolder(ucf, holdout=0, **SMALL)
    model = Finetune.load_from_checkpoint(fit(tmp_path / "run", data))
    with pytest.raises(InputError, match=f"{seen} of the 2 test videos"):
        scores(model, tmp_path / "run", UCF101(ucf, **SMALL))


@pytest.mark.parametrize("cls", [ImageNet, ImageFolder])
def test_imagenet_is_official_and_a_folder_of_images_is_not(cls, tmp_path):
    root = write_images(tmp_path, [("train", 2), ("val", 2)])
    (root / "train/a/0.png").copy(root / "val/a/1.png")
    data = ready(cls(root), "test")
    assert data.seen_in_test(data.video_ids("train")) == (cls is ImageFolder)


def test_a_users_copies_are_named_before_training_and_refused_in_a_test(tmp_path, caplog):
    root = put(tmp_path / "videos", [*(f"train/{name}" for name in NAMES[:4]), "test/a/new.avi"])
    put(root, {"test/b/again.avi": video_bytes(1, 20)})
    said = []
    toy.trainer(tmp_path, callbacks=[toy.At(0, lambda _: said.append(caplog.text))]).fit(
        model := Finetune(SEWResNet(width=2)), VideoFolder(root, **SMALL)
    )
    assert f"test/b/again.avi (the same as {root}/train/b/v1.avi)" in said[0]
    with pytest.raises(InputError, match="1 of the 2 test videos"):
        scores(model, tmp_path, VideoFolder(root, **SMALL))


@pytest.mark.parametrize("seed", range(6))
def test_a_hold_out_never_divides_copies_and_keeps_its_share(seed, tmp_path):
    files = {f"{'ab'[n % 2]}/{n}{copy}.mp4": video_bytes(n, 20) for n in range(20) for copy in ("", " copy", " (2)")}
    data = ready(VideoFolder(put(tmp_path, files), holdout_seed=seed))
    train, test = ({files[name] for name in listed(data, split)} for split in ("train", "test"))
    assert (len(train), len(test), train & test, data.copies) == (16, 4, set(), [])


def test_a_hold_out_keeps_groups_together_that_a_chain_of_copies_joins(tmp_path):
    rows = [(f"{group}-{n}.mp4", group, group + n) for group in range(4) for n in (0, 1)]
    rows += [(f"{group}-0.mp4", group, group + 10) for group in range(4, 8)]
    put(tmp_path, {name: video_bytes(content, 20) for name, _, content in rows})
    put(tmp_path, {"videos.csv": "path,label,group\n" + "".join(f"{name},a,{group}\n" for name, group, _ in rows)})
    for seed in range(8):
        test = listed(ready(VideoFolder(tmp_path / "videos.csv", holdout_seed=seed)), "test")
        assert sum(int(name[0]) < 4 for name in test) in (0, 8)
