import numpy as np
import pytest
import torch
from PIL import Image

from prednext_lightning import CIFAR10, ImageFolder
from prednext_lightning.data import ClipRequest, ImageAugmentation
from prednext_lightning.errors import InputError
from prednext_lightning.video.image_files import read_image
from tests.images import CIFAR_CLASSES, picture, write_cifar, write_images

PLAIN = ImageAugmentation(flip=0, trivial_augment=False, erase=0, mixup=0, cutmix=0)


def ready(data, stage="fit", **request):
    data.setup(stage, ClipRequest(labelled=True, **request))
    return data


def first_batch(data, loader):
    return data.on_after_batch_transfer(next(iter(loader)))


def normalised(seed):
    return (torch.tensor(picture(seed)).movedim(-1, 0) / 255 - 0.45) / 0.225


@pytest.mark.parametrize("columns", [False, True])
def test_an_image_is_repeated_with_no_copy_or_shown_column_by_column(tmp_path, columns):
    data = ready(ImageFolder(write_images(tmp_path), size=32, columns=columns, num_workers=0), "test")
    batch = first_batch(data, data.test_dataloader())
    clips = batch["clips"][:, 1, 0]
    assert batch["labels"].tolist() == [0, 1]
    if columns:
        assert data.clip["frames"] == 32
        torch.testing.assert_close(torch.cat(list(clips), dim=-1), normalised(7))
    else:
        torch.testing.assert_close(clips, normalised(7).expand(4, -1, -1, -1))
        assert batch["clips"].flatten(1, 2).stride(0) == 0


@pytest.mark.parametrize("mixer", ["mixup", "cutmix"])
def test_a_mixed_label_says_how_much_of_each_image_there_is(tmp_path, mixer):
    for label, shade in ("dark", 0), ("light", 255):
        for split, n in [("train", 0), ("train", 1), ("train", 2), ("test", 3)]:
            (tmp_path / split / label).mkdir(parents=True, exist_ok=True)
            Image.new("L", (16, 16), shade).save(tmp_path / split / label / f"{n}.png")
    augmentation = ImageAugmentation(**vars(PLAIN) | {mixer: 5.0})
    data = ready(ImageFolder(tmp_path, size=16, augmentation=augmentation, num_workers=0))
    batch = first_batch(data, data.train_dataloader())
    lightness = batch["views"][0].mean((0, 2, 3, 4)) * 0.225 + 0.45
    torch.testing.assert_close(batch["labels"], torch.stack([1 - lightness, lightness], dim=1))
    assert ((lightness > 0.01) & (lightness < 0.99)).any()


def test_augmentation_follows_from_the_seed_alone_and_leaves_torchs_generator_be(tmp_path):
    write_images(tmp_path, size=(40, 50))
    batches = []
    for workers, seed in (0, 1), (1, 2):
        data = ready(ImageFolder(tmp_path, size=16, num_workers=workers))
        state = torch.manual_seed(seed).get_state()
        loader = data.train_dataloader()
        batches.append(first_batch(data, loader))
        assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(*batches, rtol=0, atol=0)
    assert not torch.equal(first_batch(data, loader)["views"][0], batches[0]["views"][0])


def test_cifar10_has_its_own_classes_and_whole_images(tmp_path, monkeypatch):
    write_cifar(tmp_path / "source", monkeypatch)
    with pytest.raises(InputError, match=r"does not exist.*download true"):
        ready(CIFAR10(tmp_path / "new"))
    ready(CIFAR10(tmp_path / "new", download=True))
    data = ready(CIFAR10(tmp_path / "new/cifar-10-batches-py", augmentation=PLAIN, num_workers=0))
    batch = first_batch(data, data.train_dataloader())
    originals = torch.stack([normalised(seed) for seed in range(6)])
    distances, seeds = (batch["views"][0][0][:, None] - originals).abs().flatten(2).amax(2).min(dim=1)
    assert (data.classes, data.validation_split, sorted(seeds.tolist())) == (CIFAR_CLASSES, "test", list(range(6)))
    assert distances.max() < 1e-5 and torch.equal(batch["labels"], seeds % 2)
    (tmp_path / "new/cifar-10-batches-py/test_batch").write_bytes(b"cut short")
    with pytest.raises(InputError, match="no whole CIFAR-10"):
        ready(CIFAR10(tmp_path / "new"))


@pytest.mark.parametrize(
    ("splits", "watched"),
    [("train test", "test"), ("train val", "test"), ("train val test", "val"), ("", "test")],
)
def test_test_images_are_watched_only_where_there_are_no_others(tmp_path, splits, watched):
    data = ready(ImageFolder(write_images(tmp_path, [(split, 3) for split in splits.split(" ")]), size=32))
    assert data.validation_split == watched
    assert not np.isin(data.video_ids("test"), data.video_ids("train")).any()


@pytest.mark.parametrize(
    "text", ["n1\nn3\n", "\ufeffN3 \r\n\r\nn1/\r\n", "n1 tench, Tinca\nn3\tshark\n", '"n1",\nn3;\n,\n']
)
def test_a_class_list_picks_classes_as_it_is_really_saved(tmp_path, text):
    (tmp_path / "list.txt").write_bytes(text.encode())
    root = write_images(tmp_path / "images", classes=["n1", "n2", "n3"])
    data = ready(ImageFolder(root, tmp_path / "list.txt", size=32))
    assert (data.classes, data.table("test").labels.tolist()) == (["n1", "n3"], [0, 1])


@pytest.mark.parametrize("text", ["n1\nn9\n", "n1\nn2,n3\n"])
def test_a_class_list_with_an_unclear_line_is_refused(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(InputError, match=r"\(line 2\)"):
        ready(ImageFolder(write_images(tmp_path / "images", classes=["n1", "n2", "n3"]), tmp_path / "list.txt"))


def test_bad_images_are_named_before_training(tmp_path):
    write_images(tmp_path)
    (tmp_path / "train/a/empty.JPEG").touch()
    (tmp_path / "train/b/cut.png").write_bytes((tmp_path / "train/b/0.png").read_bytes()[:2000])
    with pytest.raises(InputError, match=r"2 of the 8 train images.*empty\.JPEG.*cut\.png"):
        ready(ImageFolder(tmp_path))
    assert ready(ImageFolder(tmp_path, skip_bad_files=True)).summary()["splits"]["train"]["left_out"] == 2


def test_images_come_upright_and_with_their_whole_range(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(picture(0, (4, 6))).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(read_image(str(tmp_path / "turned.png")), np.rot90(picture(0, (4, 6)), -1))
    Image.fromarray(np.array([[0, 32768, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert np.array(read_image(str(tmp_path / "deep.png")))[0, :, 1].tolist() == [0, 128, 255]


def test_what_images_cannot_give_is_refused(tmp_path):
    with pytest.raises(InputError, match="need videos"):
        ready(ImageFolder(write_images(tmp_path)), views=2)
    with pytest.raises(InputError, match=r"Leave out --data\.frames"):
        ready(ImageFolder(tmp_path, frames=4, columns=True))
