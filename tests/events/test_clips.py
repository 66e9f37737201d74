import numpy as np
import pytest
import torch
from spikingjelly.datasets import cifar10_dvs
from spikingjelly.datasets import utils as jelly

from prednext_lightning import CIFAR10DVS, NMNIST, DVSGesture, EventFolder, NCaltech101
from prednext_lightning.data import ClipRequest, EventAugmentation
from prednext_lightning.data.loading.order import Draw, Visit
from prednext_lightning.errors import InputError
from prednext_lightning.events.readers.blocks import BLOCK
from tests.events import files
from tests.events.files import named, random_events, write, write_bars

PLAIN = {"crop_area": (1, 1), "shift": 0, "rotation": 0, "polarity": 0, "drop": 0, "stretch": 1}
PRETRAINING = ClipRequest(views=2, colour=True, next_clip_gap=0)


def clips(data, index=0, **request):
    """`[K, T, 2, H, W]` of one test recording."""
    data.setup("test", ClipRequest(**request))
    batch = data.on_after_batch_transfer(data.evaluation_samples("test").__getitems__([Visit(index, False)]))
    assert batch["scored"].all()
    return batch["clips"][:, 0].transpose(0, 1).numpy()


def sample(path, seed=0, request=PRETRAINING, size=34, **augmentation):
    data = EventFolder(
        path, frames=4, size=size, sensor="34x34", augmentation=EventAugmentation(**PLAIN | augmentation)
    )
    data.setup("fit", request)
    return data.on_after_batch_transfer(data.training_samples().__getitems__([Draw(0, seed)]))


@pytest.mark.parametrize(("ours", "theirs"), [("time", "time"), ("count", "number")])
@pytest.mark.parametrize("count", [997, 3 * BLOCK + 5])
def test_a_whole_recording_equals_spikingjellys_frames(tmp_path, ours, theirs, count):
    path = write(tmp_path / "a.bin", random_events(count, start=77, step=4))
    expected = jelly.integrate_events_by_fixed_frames_number(jelly.load_ATIS_bin(path), theirs, 7, 34, 34)
    assert np.array_equal(clips(EventFolder(path, frames=7, size=34, split_by=ours)), [expected])


def test_windows_equal_spikingjellys_frames(tmp_path):
    events = random_events(3 * BLOCK, step=4)
    path = write(tmp_path / "a.bin", events)
    expected = jelly.integrate_events_by_fixed_duration(named(events), 20_000, 34, 34)
    assert np.array_equal(clips(EventFolder(path, frames=5, size=34, frame_ms=20))[0], expected[:5])
    short = clips(EventFolder(path, frames=len(expected) + 2, size=34, frame_ms=20))[0]
    assert np.array_equal(short[:-2], expected) and not short[-2:].any()
    last = jelly.integrate_events_by_fixed_frames_number(named(events[-2500:]), "number", 5, 34, 34)
    assert np.array_equal(clips(EventFolder(path, frames=5, size=34, frame_events=500))[-1], last)


def test_scaling_keeps_every_event_and_leaves_no_grid(tmp_path):
    path = write(tmp_path / "a.bin", random_events(200_000, step=4))
    for size in 24, 48:
        counts = clips(EventFolder(path, frames=1, size=size))[0, 0].sum(0)
        assert counts.sum() == 200_000 and np.ptp(counts.sum(0)) < 0.12 * counts.sum(0).mean()
    assert clips(EventFolder(path, frames=1, size=1)).max() == 2**15 - 1


def test_the_next_clip_follows_its_view(tmp_path):
    events = np.array([(1000 * step, step, 5, 1) for step in range(33)])
    batch = sample(write(tmp_path / "a.bin", events))
    for view, following in zip(batch["views"], batch["next_views"], strict=True):
        columns = torch.cat([view, following])[:, 0, 1, 5].nonzero()
        assert columns[:, 0].bincount().tolist() == [4] * 8 and (columns[:, 1].diff() == 1).all()


def test_each_augmentation_does_what_it_says(tmp_path):
    events = random_events(4000)
    events[:, 1:3] = events[:, 1:3] % 4 + (20, 15)
    path, request = write(tmp_path / "a.bin", events), ClipRequest(colour=True)

    def drawn(seed=0, **augmentation):
        return sample(path, seed, request, **augmentation)["views"][0][:, 0]

    def centres(**augmentation):
        counts = torch.stack([drawn(seed, **augmentation).sum((0, 1)) for seed in range(12)])
        places = torch.arange(34) + 0.5 - 17
        return torch.stack([counts.sum(axis) @ places / counts.sum((1, 2)) for axis in (1, 2)], dim=1)

    plain = drawn()
    assert torch.equal(drawn(flip=1), plain.flip(-1)) and torch.equal(drawn(polarity=1), plain.flip(1))
    assert (drawn(drop=1) <= plain).all() and 0 < drawn(drop=1).sum() < plain.sum()
    assert len({drawn(seed, stretch=2)[0].sum().item() for seed in range(4)}) == 4
    turned, shifted = centres(rotation=180), centres(shift=0.2) - torch.tensor([5, 0])
    assert (turned.norm(dim=1) - 5).abs().max() < 0.2 and turned.std(dim=0).min() > 2
    assert 3 < shifted.abs().max() < 0.2 * 34 + 0.2
    assert (drawn(crop_area=(0.64, 0.64)).sum((0, 1)) > 0).sum() in range(25, 37)
    labelled = sample(path, request=ClipRequest(), polarity=1)["views"][0][:, 0]
    assert torch.equal(labelled, plain)


def test_the_sensor_and_the_frames_follow_the_files(tmp_path, caplog):
    for number in range(12):
        write(
            tmp_path / f"{number}.npz",
            random_events(seed=number, side=100 + number, step=20_000),
            files.WRITERS["stored.npz"],
        )
    write(tmp_path / "wild.npz", random_events(side=900), files.WRITERS["stored.npz"])
    (data := EventFolder(tmp_path)).setup("fit", PRETRAINING)
    assert (data.clip["sensor"], data.clip["frame_ms"], data.clip["share"]) == ("128x128", 30, None)
    assert "wild.npz (its events reach x=899" in caplog.text and len(data.table("train")) == 12
    (data := EventFolder(tmp_path, frame_events=9)).setup("test", ClipRequest(clip=data.clip))
    assert (data.clip["frame_ms"], data.clip["frame_events"]) == (None, 9)


def test_a_csv_names_stretches_and_a_copy_in_another_format_stays_beside_its_source(tmp_path):
    events = random_events(start=9_000_000)
    write(tmp_path / "lz4.aedat4", events)
    (tmp_path / "parts.csv").write_text("path,start,end,split\nlz4.aedat4,0,0.01,train\nlz4.aedat4,0.02,0.03,test\n")
    assert clips(EventFolder(tmp_path / "parts.csv")).sum() == ((events[:, 0] - events[0, 0]) // 10_000 == 2).sum()
    for number in range(10):
        write(tmp_path / "set" / "ab"[number % 2] / f"{number}.bin", random_events(seed=number))
        write(tmp_path / "set" / "ab"[number % 2] / f"{number + 50}.dat", random_events(seed=number), files.dat)
    splits = EventFolder(tmp_path / "set").catalogue().splits
    assert [sum(each.path.endswith(suffix) for each in splits["test"]) for suffix in (".bin", ".dat")] == [2, 2]


@pytest.fixture
def gestures(tmp_path):
    events = random_events(2 * BLOCK, side=128, start=80_000_000)
    for split, trial in ("train", "user01_led"), ("test", "user24_led"):
        write(tmp_path / "DvsGesture" / f"{trial}.aedat", events, files.aedat3)
        (tmp_path / "DvsGesture" / f"trials_to_{split}.txt").write_text(f"{trial}.aedat\r\n\r\n")
        rows = "class,startTime_usec,endTime_usec\r\n1,79000000,80300000\r\n11,80400001,81000003\r\n"
        (tmp_path / "DvsGesture" / f"{trial}_labels.csv").write_text(rows)
    return tmp_path, events


def test_a_gesture_equals_spikingjellys(gestures):
    root, events = gestures
    data, part = DVSGesture(root), events[(events[:, 0] >= 80400001) & (events[:, 0] < 81000003)]
    expected = jelly.integrate_events_by_fixed_frames_number(named(part), "number", 16, 128, 128)
    assert np.array_equal(clips(data, 1, labelled=True), [expected])
    assert data.table("test").labels.tolist() == [0, 10] and data.classes[2] == "left_hand_wave"


@pytest.mark.parametrize(
    ("row", "message"), [("12,1,2", "labels.csv, line 2"), ("1,5,4", "line 2"), ("1,90000000,91000000", "no event")]
)
def test_a_mislabelled_gesture_is_named(gestures, row, message):
    (gestures[0] / "DvsGesture/user24_led_labels.csv").write_text(f"class,startTime_usec,endTime_usec\n{row}\n")
    with pytest.raises(InputError, match=message):
        clips(DVSGesture(gestures[0]))


def test_cifar10_dvs_is_turned_and_split_as_in_spikingjelly(tmp_path):
    for number in range(11):
        path = tmp_path / "cat" / f"cifar10_cat_{number}.aedat"
        write(path, random_events(seed=number, side=128), lambda *given: files.dvs128(*given, camera=b""))
    theirs = cifar10_dvs._load_origin_data(tmp_path / "cat/cifar10_cat_9.aedat")
    expected = jelly.integrate_events_by_fixed_frames_number(theirs, "time", 10, 128, 128)
    assert np.array_equal(clips(data := CIFAR10DVS(tmp_path)), [expected])
    assert len(data.table("train")) == 10 and data.augmentation.flip == 0.5


def test_n_caltech_leaves_its_annotations_out(tmp_path):
    for number in range(10):
        write(tmp_path / f"Caltech101/ant/image_{number:04}.bin", events := random_events(seed=number, side=180))
        write(tmp_path / f"Caltech101_annotations/ant/annotation_{number:04}.bin", events[:1])
    expected = jelly.integrate_events_by_fixed_frames_number(named(events), "time", 10, 180, 240)
    assert np.array_equal(clips(data := NCaltech101(tmp_path, size=240))[0, ..., 30:210, :], expected)
    assert len(data.table("train")) == 9


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no file like .*Train/<digit>"):
        NMNIST(tmp_path).setup("fit")
    write_bars(tmp_path)
    with pytest.raises(InputError, match="flip changes the class"):
        NMNIST(tmp_path, augmentation=EventAugmentation(flip=0.5)).setup("fit", ClipRequest(labelled=True))
    with pytest.raises(InputError, match="no next clip"):
        NMNIST(tmp_path, share=1).setup("fit", PRETRAINING)
    for options in {"frame_ms": 1, "frame_events": 1}, {"frame_ms": 0}, {"sensor": "34"}, {"share": 2}:
        with pytest.raises(InputError, match=f"--data.{next(iter(options))}"):
            NMNIST(tmp_path, **options)


def test_another_cameras_files_do_not_take_a_checkpoints_sensor(tmp_path):
    write_bars(tmp_path, (4, 4))
    saved = NCaltech101(tmp_path).clip

    def sensor(data, **clip):
        data.setup("test", ClipRequest(clip=saved | clip))
        return data.clip["sensor"]

    assert sensor(NMNIST(tmp_path)) == sensor(EventFolder(tmp_path)) == "34x34"
    one = tmp_path / "Test/0/00000.bin"
    assert (sensor(EventFolder(one)), sensor(EventFolder(one), sensor="8x8")) == ("240x180", "34x20")
