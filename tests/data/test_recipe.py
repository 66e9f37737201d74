"""Shares of a training list, and the augmentation of fine-tuning."""

from copy import replace

import pytest
import torch

from prednext_lightning import HMDB51, UCF101, VideoFolder
from prednext_lightning.data import ClipRequest
from prednext_lightning.errors import InputError
from tests.data.support import SMALL, WHOLE, batches, listed, put, ready

NAMES = [f"{label}/v_{label}_g{group:02}_c{clip:02}.avi" for label in "ab" for group in range(1, 6) for clip in (1, 2)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    lists = {
        f"{split}list01.txt": "\n".join(x for x in NAMES if ("g01" in x) == (split == "test"))
        for split in ("train", "test")
    }
    return put(put(tmp_path_factory.mktemp("ucf"), lists | {"classInd.txt": "1 a\n2 b"}), NAMES)


def recordings(data, split):
    names = list(listed(data, split))
    found = {name[:-8] for name in names}
    assert len(names) == 2 * len(found)
    return found


def test_shares_take_whole_recordings_of_each_class_and_never_touch_the_test_list(root):
    whole, few = ready(UCF101(root, **SMALL)), ready(UCF101(root, label_share=0.25, **SMALL))
    assert sorted(name[0] for name in recordings(few, "train")) == ["a", "b"]
    assert recordings(few, "test") == recordings(whole, "test") and few.summary()["label_share"] == 0.25
    assert recordings(ready(few, request=ClipRequest()), "train") == recordings(whole, "train")
    draws = (recordings(ready(UCF101(root, label_share=0.25, share_seed=seed, **SMALL)), "train") for seed in range(4))
    assert len(set(map(frozenset, draws))) > 1

    tuning = ready(UCF101(root, tuning_share=0.25, **SMALL))
    train, scored = recordings(tuning, "train"), recordings(tuning, "test")
    assert (len(scored), train | scored, train & scored) == (2, recordings(whole, "train"), set())
    assert recordings(tuning, tuning.validation_split) == scored and tuning.summary()["tested_on"] == "tuning"
    assert recordings(ready(tuning, request=ClipRequest()), "train") == train


def test_a_class_of_one_recording_keeps_it(tmp_path):
    put(tmp_path, ["train/a/1.mp4", "train/b/2.mp4", "train/b/3.mp4", "test/a/4.mp4"])
    assert sorted(listed(ready(VideoFolder(tmp_path, label_share=0.1, **SMALL)), "train").values()) == ["a", "b"]
    with pytest.raises(InputError, match="label_share must be above 0"):
        VideoFolder(tmp_path, label_share=20)


def test_hmdb51_names_its_recordings_as_its_own_splits_do(real_data):
    splits = HMDB51(real_data / "hmdb51-sample").read_catalogue().splits
    train, test = ({each.recording for each in splits[name]} for name in ("train", "test"))
    assert train & test == {"how_to_do_a_cartwheel_cartwheel"}  # a title that two recordings may share
    assert len(train) < len(splits["train"]) / 2


def first_batch(root, request=None, **augmentation):
    data = UCF101(root, **SMALL | {"batch_size": 8, "augmentation": replace(WHOLE, **augmentation)})
    ready(data, request=request or ClipRequest(labelled=True))
    return batches(data, data.train_dataloader())[0]


@pytest.mark.parametrize("mixer", ["mixup", "cutmix"])
def test_mixing_gives_each_class_its_share_of_the_pixels(root, mixer, monkeypatch):
    def fill(self, pixels, index, rng):
        pixels.fill_(255 * int(self.table.labels[index]))

    monkeypatch.setattr("prednext_lightning.data.loading.video_samples.TrainingClips.fill", fill)
    batch = first_batch(root, **{mixer: 10})
    white = (batch["views"][0] * 0.225 + 0.45).mean((2, 3, 4))
    torch.testing.assert_close(white, batch["labels"][:, 1].expand_as(white))
    assert (batch["labels"].frac() > 0).any()
    assert torch.equal(first_batch(root, **{mixer: 10})["labels"], batch["labels"])
    assert first_batch(root, ClipRequest(), **{mixer: 10})["labels"].ndim == 1


def test_rand_augment_treats_a_clips_frames_alike(root, monkeypatch):
    picture = torch.randint(256, (20, 20, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr("prednext_lightning.data.loading.video_samples.fill_clips", lambda out, *_: out.copy_(picture))
    (clips,) = first_batch(root, rand_augment=15)["views"]
    assert (clips == clips[0]).all() and len(clips[0].unique(dim=0)) > 4
    assert torch.equal(first_batch(root, rand_augment=15)["views"][0], clips)


def test_a_class_that_the_draw_misses_keeps_one_recording(tmp_path):
    rows = [(f"{person}{label}.mp4", label, person) for person in range(10) for label in "abc"[: 2 + (person < 4)]]
    put(tmp_path, {"list.csv": "path,label,group\n" + "".join("{},{},{}\n".format(*row) for row in rows)})
    for seed in range(6):
        data = VideoFolder(tmp_path / "list.csv", holdout=0, label_share=0.1, share_seed=seed)
        data.request = ClipRequest(labelled=True)
        assert sorted(each.label for each in data.catalogue().splits["train"]) == ["a", "b", "c"]
