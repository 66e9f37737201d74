"""What a model receives, alone and under Lightning."""

import json
from copy import replace
from datetime import timedelta
from multiprocessing.reduction import ForkingPickler
from unittest.mock import Mock

import lightning.pytorch as pl
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from prednext_lightning.data import Augmentation, ClipRequest, VideoFolder
from prednext_lightning.data.loading import video_samples
from prednext_lightning.data.loading.buffers import BufferPool
from prednext_lightning.data.workers import default_workers
from prednext_lightning.errors import InputError
from prednext_lightning.video import VideoError
from tests.data.support import LABELLED, SMALL, WHOLE, batches, put, ready, shown, spoil, video_bytes
from tests.video.numbered import audio_only, numbered

PRETRAINING = ClipRequest(views=2, colour=True, next_clip_gap=0)
TRAIN = [f"train/{'ab'[number // 6]}/{number:02}.mp4" for number in range(12)]
TEST = [f"test/{'ab'[number // 3]}/{number}.mp4" for number in range(5)]


@pytest.fixture
def root(tmp_path):
    return put(tmp_path / "videos", TRAIN + TEST)


def epoch(data):
    return batches(data, data.train_dataloader())


def test_views_and_next_clips(root):
    data = ready(VideoFolder(root, **SMALL), request=ClipRequest(views=2, next_clip_gap=1))
    seen = []
    for batch in epoch(data):
        for clips in (*batch["views"], *batch["next_views"]):
            assert (clips.shape, clips.dtype) == ((3, 4, 3, 20, 20), torch.float32)
            assert clips.flatten(0, 1).is_contiguous(memory_format=torch.channels_last)
        first, second, after, _ = (np.array(shown(clips)) for clips in (*batch["views"], *batch["next_views"]))
        assert (first == second).all() and (np.diff(first) == 2).all() and (after == first + 7).all()
        assert batch["labels"].tolist() == (first[:, 0] // 6000).tolist()
        seen += (first[:, 0] // 1000).tolist()
    assert sorted(seen) == list(range(12)) != seen


def test_views_from_two_times(root):
    options = SMALL | {"augmentation": replace(WHOLE, independent_starts=True)}
    batch = epoch(ready(VideoFolder(root, **options), request=ClipRequest(views=2)))[0]
    first, second = (np.array(shown(view)) for view in batch["views"])
    assert (first // 1000 == second // 1000).all() and (first != second).any()
    assert "next_views" not in batch


def test_one_draw_serves_all_frames_of_a_view_and_its_next_clip(tmp_path):
    put(tmp_path, {f"{number}.mp4": video_bytes(123, 1) for number in range(4)})
    plain, blurred = (
        epoch(ready(VideoFolder(tmp_path, **SMALL | {"augmentation": Augmentation(blur=blur)}), "fit", PRETRAINING))[0]
        for blur in (0, 1)
    )
    for batch in (plain, blurred):
        for view, after in zip(batch["views"], batch["next_views"], strict=True):
            torch.testing.assert_close(torch.cat([view, after]), view[:1].expand(6, -1, -1, -1, -1))
        assert not torch.equal(*batch["views"])
    assert blurred["views"][0].diff().abs().max() < plain["views"][0].diff().abs().max()


@pytest.mark.parametrize(("workers", "context"), [(2, "fork"), (1, "spawn")])
def test_samples_are_the_same_in_any_workers_and_touch_no_global_generator(root, workers, context):
    data = ready(VideoFolder(root, **SMALL | {"augmentation": Augmentation(blur=0.5)}), request=PRETRAINING)
    states = torch.get_rng_state(), np.random.get_state()[1].copy()
    loader = data.train_dataloader()
    first, second = batches(data, loader), batches(data, loader)  # the parent has now read, and run its kernels
    assert not torch.equal(first[0]["views"][0], second[0]["views"][0])
    data.num_workers = workers
    loader = data.train_dataloader()
    loader.multiprocessing_context = context
    torch.testing.assert_close([batches(data, loader), batches(data, loader)], [first, second], rtol=0, atol=0)
    assert torch.equal(states[0], torch.get_rng_state()) and (states[1] == np.random.get_state()[1]).all()


def test_evaluation_scores_every_video_however_short(tmp_path):
    put(tmp_path, {f"test/a/{k}.mp4": video_bytes(k, length) for k, length in enumerate((1, 4, 10, 21))})
    data = ready(VideoFolder(tmp_path, **SMALL | {"batch_size": 7}), "test")
    first, second = batches(data, data.test_dataloader())
    assert shown(first["clips"]) == [[[0, 0, 0]] * 3, [[1000, 1002, 1003]] * 3]
    assert shown(second["clips"])[1] == [[3000, 3002, 3004], [3008, 3010, 3012], [3016, 3018, 3020]]
    assert (second["index"].tolist(), second["scored"].tolist()) == ([2, 3], [True, True])
    assert second["clips"].flatten(1, 2).data_ptr() == second["clips"].data_ptr()

    (spread,) = batches(ready(data, "test", ClipRequest(test_frames=5)), data.test_dataloader())
    assert shown(spread["clips"])[3] == [[3000, 3005, 3010, 3015, 3020]]


def test_the_user_wins_over_the_checkpoint_and_that_over_the_recipe(root):
    data = ready(VideoFolder(root, size=24), "test", ClipRequest(clip={"frames": 5, "size": 99, "fps": 10}))
    assert data.clip == {"frames": 5, "stride": 2, "size": 24, "fps": 10}
    assert ready(data).clip == {"frames": 16, "stride": 2, "size": 24, "fps": 25}


def test_fps_at_mixed_rates(tmp_path):
    for rate in (10, 30):
        numbered(tmp_path / f"{rate}.mp4", rate, fps=rate, height=40, width=40)
    data = ready(VideoFolder(tmp_path, fps=10, **SMALL), "test", ClipRequest(test_clips=1))
    assert shown(batches(data, data.test_dataloader())[0]["clips"]) == [[[2, 4, 6]], [[6, 12, 18]]]


def test_mixed_rates_give_clips_of_one_duration_unless_a_checkpoint_counted_frames(tmp_path):
    for rate in (15, 60):
        numbered(tmp_path / f"{rate}.mp4", rate, fps=rate, height=40, width=40)
    for clip, strides in (None, [2, 8]), ({"fps": 30}, [1, 4]), ({"fps": None}, [2, 2]):
        data = ready(VideoFolder(tmp_path, **SMALL), "test", ClipRequest(test_clips=1, clip=clip))
        clips = np.array(shown(batches(data, data.test_dataloader())[0]["clips"]))
        assert np.diff(clips)[:, 0].tolist() == [[stride] * 2 for stride in strides]


def test_a_test_that_loses_too_many_videos_on_the_way_is_stopped(root):
    data, lenient = (ready(VideoFolder(root, skip_bad_files=skip, **SMALL), "test") for skip in (False, True))
    spoil(root / TEST[1])
    with pytest.raises(InputError, match=r"1 of the 5 test videos are lost.*a/1\.mp4.*skip_bad_files"):
        batches(data, data.test_dataloader())
    assert sum(batch["scored"].sum() for batch in batches(lenient, lenient.test_dataloader())) == 4


def test_bad_files_are_named_before_training(root, caplog):
    put(root, {f"train/a/more{number}.mp4": video_bytes(number, 20) for number in range(24)})
    put(root, {"train/a/empty.mp4": b"", "train/a/cut.mp4": video_bytes(0, 20)[:900]})
    audio_only(root / "train/a/sound.mp4")
    (root / "train/a/gone.mp4").symlink_to("nowhere")
    data = ready(VideoFolder(root, **SMALL))
    for finding in ("4 of the 40", "empty.mp4 (empty)", "cut.mp4 (trunc", "sound.mp4 (no video", "gone.mp4 (missing)"):
        assert finding in caplog.text
    assert json.loads(json.dumps(data.summary()))["splits"]["train"]["left_out"] == 4
    put(root, {"train/a/over_a_tenth.mp4": b""})
    with pytest.raises(InputError, match=r"5 of the 41 train videos.*skip_bad_files"):
        ready(data)


def test_a_file_that_fails_in_training_is_logged_and_replaced_with_its_label(root, caplog):
    data = ready(VideoFolder(root, **SMALL | {"num_workers": 1}))
    spoil(root / TRAIN[3])
    first, again = epoch(data), epoch(data)
    videos = [clip[0] // 1000 for batch in first for clip in shown(batch["views"][0])]
    assert len(videos) == 12 and set(videos) == set(range(12)) - {3}
    assert torch.cat([batch["labels"] for batch in first]).tolist() == [video // 6 for video in videos]
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert caplog.text.count("03.mp4 failed") == 1


@pytest.mark.parametrize("spoilt", [11, 12])
def test_too_many_failures_stop_training_with_a_clean_message(root, spoilt):
    data = ready(VideoFolder(root, **SMALL | {"num_workers": 1}))
    for name in TRAIN[:spoilt]:
        spoil(root / name)
    with pytest.raises(InputError, match=r"^Too many files failed.*\.mp4 \(unreadable[^\n]*$"):
        epoch(data)


def test_a_workers_buffer_is_used_again_only_when_no_view_of_it_is_left(root):
    data = ready(VideoFolder(root, **SMALL | {"clips_per_video": 4}))
    expected = [batch["pixels"][1] for batch in data.train_dataloader()]
    data.num_workers = 1
    kept = [batch["pixels"][1] if step % 3 == 0 else None for step, batch in enumerate(data.train_dataloader())]
    torch.testing.assert_close(kept[::3], expected[::3])

    pool = BufferPool()
    first, second = pool.acquire((2, 3)), pool.acquire((2, 3))
    view = ForkingPickler.loads(ForkingPickler.dumps(first))[0]
    assert pool.acquire((1,)) not in (first, second)
    del view
    assert pool.acquire((5,)) is first


def test_no_room_in_shared_memory(root, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "share_memory_", Mock(side_effect=RuntimeError("No space left on device")))
    with pytest.raises(InputError, match="--shm-size"):
        epoch(ready(VideoFolder(root, **SMALL | {"num_workers": 1})))


def test_decord_gives_the_same_batches_or_is_refused_before_training(root):
    pytest.importorskip("decord")
    ours, theirs = (epoch(ready(VideoFolder(root, backend=name, **SMALL))) for name in ("av", "decord"))
    torch.testing.assert_close(ours, theirs, atol=0.04, rtol=0)
    numbered(root / "train/a/deep.mp4", 5, pix_fmt="yuv420p10le")
    with pytest.raises(InputError, match=r"deep.mp4 \(10-bit colour\). Use the av backend"):
        ready(VideoFolder(root, backend="decord"))


@pytest.mark.parametrize(
    ("cores", "ranks", "on_cpu", "workers"),
    [(2, 1, True, 0), (16, 1, True, 4), (8, 1, False, 7), (32, 4, False, 7), (96, 1, False, 12), (2, 4, False, 0)],
)
def test_the_default_number_of_workers(monkeypatch, cores, ranks, on_cpu, workers):
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    monkeypatch.setattr("os.process_cpu_count", lambda: cores)
    assert default_workers(ranks, on_cpu) == workers


class Recorder(pl.LightningModule):
    def __init__(self, request=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.seen = {"train": [], "val": [], "test": []}
        if request:
            self.clip_request = lambda stage: request

    def training_step(self, batch):
        self.seen["train"].append(batch)
        return self.weight * 0

    def validation_step(self, batch):
        self.seen["val"].append(batch)

    def test_step(self, batch, batch_idx, dataloader_idx=0):
        self.seen["test"].append(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(**options):
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    return pl.Trainer(accelerator="cpu", max_epochs=1, num_sanity_val_steps=0, **quiet, **options)


@pytest.mark.parametrize(("precision", "dtype"), [("64-true", torch.float64), ("bf16-mixed", torch.float32)])
def test_one_data_module_follows_each_model_in_turn(root, precision, dtype):
    data = VideoFolder(root, **SMALL)
    models = Recorder(PRETRAINING), Recorder(), Recorder(replace(LABELLED, gallery=True, test_clips=2))
    for model in models:
        trainer(precision=precision).fit(model, data)
    assert [len(model.seen["train"][0]["views"]) for model in models] == [2, 1, 1]
    assert models[0].seen["train"][0]["next_views"][1].dtype == dtype
    assert not any(model.seen["val"] for model in models)

    trainer(precision=precision).test(models[2], data, verbose=False)
    tested = models[2].seen["test"]
    assert torch.cat([batch["index"] for batch in tested]).tolist() == [*range(12), *range(5)]
    assert (tested[0]["clips"].shape, tested[0]["clips"].dtype) == ((3, 2, 2, 3, 20, 20), dtype)


def test_a_validation_folder_is_watched_only_by_a_model_with_labels(root):
    (root / "test").rename(root / "val")
    data = VideoFolder(root, **SMALL)
    assert ready(data, request=PRETRAINING).val_dataloader() == []
    trainer().fit(model := Recorder(LABELLED), data)
    assert isinstance(data.val_dataloader(), DataLoader) and len(model.seen["val"]) == 5


def run_rank(rank, root, out):
    torch.set_num_threads(1)  # OpenMP's threads do not survive the fork
    torch.distributed.init_process_group("gloo", (out / "store").as_uri(), timedelta(seconds=60), 2, rank)
    data = ready(VideoFolder(root, skip_bad_files=True, **SMALL | {"augmentation": Augmentation()}), "fit", PRETRAINING)
    found = {"train": epoch(data), "test": batches(ready(data, "test"), data.test_dataloader())}
    found["summary"] = data.summary()["splits"]["test"]
    if rank == 1:
        video_samples.fill_clips = Mock(side_effect=VideoError("a.mp4", "the disk is gone"))
    with pytest.raises(InputError, match="Too many files failed"):
        epoch(ready(data))
    data.trainer = Mock(lightning_module=None, **{"strategy.root_device": "cpu"})
    data.root = put(out / f"node{rank}", TRAIN[rank:])
    with pytest.raises(InputError, match="The ranks see different videos"):
        data.setup("fit")
    torch.save(found, out / f"{rank}.pt")


def test_two_ranks_with_bad_files(root, tmp_path):
    put(root, {"test/b/empty.mp4": b"", **{f"test/b/more{number}.mp4": video_bytes(number, 20) for number in range(4)}})
    data = ready(VideoFolder(root, **SMALL | {"augmentation": Augmentation()}), "test")
    ready(data, request=PRETRAINING)
    spoil(root / TRAIN[3])
    spoil(root / TEST[1])
    torch.multiprocessing.start_processes(run_rank, (root, tmp_path), nprocs=2, start_method="fork")
    ranks = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]

    for whole, *shares in zip(epoch(data), *(rank["train"] for rank in ranks), strict=True):
        assert torch.equal(whole["next_views"][1], torch.cat([share["next_views"][1] for share in shares], 1))
    scored = [index for rank in ranks for batch in rank["test"] for index in batch["index"][batch["scored"]].tolist()]
    assert sorted(scored) == [0, *range(2, 9)]
    for rank in ranks:  # only rank 1 met the file that failed
        assert (rank["summary"]["listed"], rank["summary"]["left_out"]) == (10, 2)
        assert rank["summary"]["first_left_out"][0].endswith("1.mp4 (failed in evaluation)")
