"""Which folders are splits, and which are classes."""

import numpy as np
import pytest
from PIL import Image

from prednext_lightning import UCF101, ImageNet, VideoFolder
from prednext_lightning.data import ClipRequest
from prednext_lightning.errors import InputError
from prednext_lightning.video import VideoError, count_frames, read_frames
from tests.data.support import SMALL, batches, listed, put, ready, shown
from tests.images import write_images
from tests.video.numbered import numbers, picture


def catalogue(root, folders):
    return VideoFolder(put(root, {f"{folder}/1.mp4": "" for folder in folders}), holdout=0).catalogue()


@pytest.mark.parametrize(
    ("train", "scored"),
    [
        ("videos_train/{}", "videos_valid/{}"),
        ("Training Set/{}", "testset/{}"),
        ("ucf-train2017/{}", "ucf-val2017/{}"),
        ("{}", "test/{}"),
        ("{}/train", "{}/test"),
        ("myset/{}/train", "myset/{}/val"),
        ("myset/train/{}", "myset/test/{}"),
        ("x/y/train/{}/test", "x/y/test/{}"),
    ],
)
def test_splits_are_found_wherever_they_are_plain(tmp_path, train, scored):
    found = catalogue(tmp_path, [each.format(label) for each in (train, scored) for label in "ab"])
    for split, folder in ("train", train), ("test", scored):
        expected = [(f"{tmp_path}/{folder.format(label)}/1.mp4", label) for label in "ab"]
        assert [entry[:2] for entry in found.splits[split]] == expected


def test_a_class_may_have_a_splits_word_in_its_name(tmp_path):
    names = ["crash_test", "train_station", "weight_training"]
    assert catalogue(tmp_path, names).classes == names


@pytest.mark.parametrize(
    "folders", ["a b test", "bus car train", "a b test/c", "a/train a/test b", "one/train/a one/test/a two/train/a"]
)
def test_a_layout_that_could_mean_two_things_is_refused(tmp_path, folders):
    with pytest.raises(InputError, match=r"unclear whether \S*(test|train)/"):
        catalogue(tmp_path, folders.split())


@pytest.mark.parametrize("has_list", [False, True])
def test_imagenets_flat_validation_folder_is_refused(tmp_path, has_list):
    root = put(write_images(tmp_path, [("train", 2)]), {"val/ILSVRC2012_val_1.JPEG": "", "list.txt": "a\nb"})
    with pytest.raises(InputError, match="val are in no class folders"):
        ready(ImageNet(root, root / "list.txt" if has_list else None))


def write_frames(folder, first, name="{}.png"):
    folder.mkdir(parents=True)
    for number in range(12):
        Image.fromarray(picture(first + number, 40, 40)).save(folder / name.format(number + 1))
    return folder


def test_folders_of_numbered_frames_are_videos(tmp_path):
    write_frames(tmp_path / "train/a/one", 0)
    write_frames(tmp_path / "train/b/two", 100, "img_{:05}.jpg")
    put(tmp_path, dict.fromkeys(["train/b/two/flow_x_1.jpg", "train/b/two/flow_x_2.jpg", "train/a/one/n_frames"], ""))
    (tmp_path / "train/a/one").copy(tmp_path / "test")
    (tmp_path / "test").move(put(tmp_path, {"val/a/.keep": ""}) / "val/a/again")
    data = ready(VideoFolder(tmp_path, fps=5, **SMALL), request=ClipRequest(labelled=True, test_clips=1))
    assert listed(data, "train") == {"train/a/one": "a", "train/b/two": "b"}
    assert shown(batches(data, data.split_dataloader("train"))[0]["clips"]) == [[[3, 5, 7]], [[103, 105, 107]]]
    assert [copy.scored for copy in data.copies] == [f"{tmp_path}/val/a/again"]
    assert numbers(read_frames(tmp_path / "train/a/one", [9, 1, -1])) == [9, 1, 11]


def test_frames_beside_their_videos_are_not_counted_again(tmp_path):
    write_frames(put(tmp_path, ["one.mp4"]) / "one", 0)
    assert list(listed(ready(VideoFolder(tmp_path), request=ClipRequest()), "train")) == ["one.mp4"]


def test_photos_of_several_sizes_are_no_video(tmp_path):
    Image.fromarray(np.zeros((8, 8), np.uint8)).save(write_frames(tmp_path / "photos", 0) / "13.png")
    with pytest.raises(VideoError, match="photos: its images differ in size"):
        count_frames(tmp_path / "photos")


def test_ucf101_as_frames(tmp_path):
    for number in (1, 2):
        write_frames(tmp_path / f"jpegs/v_a_g0{number}_c01", 100 * number)
    lists = {"classInd.txt": "1 a", "trainlist01.txt": "a/v_a_g01_c01.avi", "testlist01.txt": "a/v_a_g02_c01.avi"}
    assert listed(ready(UCF101(put(tmp_path, lists)), "test"), "test") == {"jpegs/v_a_g02_c01": "a"}
