import csv
import json

import pytest
import torch

from prednext_lightning import Finetune, ForcedConsistency, Retrieval, VideoFolder
from prednext_lightning.callbacks import KNN, Throughput, knn
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.synthetic import write_shapes
from prednext_lightning.metrics.neighbours import retrieve_
from prednext_lightning.metrics.similarity import consistency_error
from tests import toy
from tests.data.support import put


def logged(folder, name):
    with (folder / "metrics.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file) if row.get(name)]


@pytest.fixture(autouse=True)
def reference_kernels(monkeypatch):
    """Fused kernels take seconds to compile. test_firing.py has the one monitor that looks inside them."""
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    write_shapes(root := tmp_path_factory.mktemp("shapes"), train=3, test=2)
    return lambda: VideoFolder(root, frames=3, size=16, batch_size=6, num_workers=0)


def test_monitors_change_nothing_and_knn_equals_a_naive_vote(videos, tmp_path):
    watched, alone = toy.objective(prednext=True), toy.objective(prednext=True)
    toy.trainer(tmp_path / "alone", max_epochs=4).fit(alone, videos())
    options = {"monitors": True, "callbacks": [KNN(2, k=4, on_test_videos=True)], "log_every_n_steps": 3}
    toy.trainer(tmp_path, max_epochs=4, **options).fit(watched, videos())
    toy.assert_same_state(watched.state_dict(), alone.state_dict())
    for name in ("consistency_error", "embedding_spread", "effective_rank", "clips_per_second", "peak_memory_mb"):
        assert len(logged(tmp_path, name)) == 4
    assert 0 < logged(tmp_path, "firing_rate")[0] < 1

    data = videos()
    data.setup("test", ClipRequest(labelled=True, gallery=True, test_clips=1))
    sets = []
    for loader in data.test_dataloader():
        batches = [data.on_after_batch_transfer(batch) for batch in loader]
        features = torch.cat([watched.backbone.eval()(batch["clips"][:, :, 0]).mean(0) for batch in batches])
        sets += [torch.nn.functional.normalize(features - features.mean(0)), torch.cat([b["labels"] for b in batches])]
    gallery, gallery_labels, queries, labels = sets
    right = 0
    for query, label in zip(queries, labels, strict=True):
        votes = [0.0] * 6
        for row in (gallery @ query).argsort(descending=True)[:4]:
            votes[gallery_labels[row]] += (gallery[row] @ query / 0.07).exp().item()
        right += votes.index(max(votes)) == label
    assert len(logged(tmp_path, "knn_top5")) == 2
    assert logged(tmp_path, "knn_top1")[-1] == pytest.approx(right / 12)


def test_knn_scores_no_test_video_and_samples_as_the_backbone_asks(tmp_path, monkeypatch):
    names = [f"train/{label}/{person}_{label}{n}.mp4" for label in "ab" for person in ("kim", "lee") for n in (1, 2)]
    root = put(tmp_path / "videos", [*names, "val/a/1.mp4"])
    model, monitor, compared = toy.objective(), KNN(every_n_epochs=1), []
    monkeypatch.setattr(type(model.backbone), "clip_defaults", {"frames": 2, "size": 12})
    monkeypatch.setattr(knn, "retrieve_", lambda *args: compared.append(args) or retrieve_(*args))
    shapes = set()
    model.backbone.register_forward_pre_hook(lambda _, args: shapes.add((len(args[0]), args[0].shape[-1])))
    toy.trainer(tmp_path, callbacks=[monitor]).fit(model, VideoFolder(root, batch_size=8, num_workers=0))
    assert shapes == {(2, 12)} and len(logged(tmp_path, "knn_top1")) == 1
    assert [len(each) for each in compared[0][:2]] == [4, 4]
    assert len({name[8:11] for name, is_query in zip(names, monitor._is_query, strict=True) if is_query}) == 1


def test_knn_stays_off_without_labels(videos, tmp_path):
    data = VideoFolder(next((videos().root / "train").iterdir()), frames=3, size=16, num_workers=0)
    toy.trainer(tmp_path, callbacks=[KNN(every_n_epochs=1)]).fit(toy.objective(), data)
    assert logged(tmp_path, "loss_epoch")
    assert not logged(tmp_path, "knn_top1")


@pytest.mark.parametrize("retrieve", [False, True])
def test_results_hold_the_test_videos_consistency_error(retrieve, videos, tmp_path):
    model, data = Finetune(toy.SEWResNet(width=2)), videos()
    trainer = toy.trainer(tmp_path, monitors=True, max_epochs=4)
    trainer.fit(model, data)
    trainer.test(Retrieval(model.backbone, clips=2) if retrieve else model, datamodule=data)
    batches = [data.on_after_batch_transfer(batch) for batch in data.split_dataloader("test")]
    expected = torch.cat([consistency_error(model.eval().clip_features(batch)) for batch in batches]).mean().item()
    assert json.loads((tmp_path / "results.json").read_text())["consistency_error"] == pytest.approx(expected)


def test_throughput_on_a_clock_that_the_test_drives(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(
        "prednext_lightning.callbacks.throughput.time", type("Clock", (), {"perf_counter": lambda: now[0]})
    )

    class Slow(toy.ToyData):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            now[0] += 1
            return batch

    model = toy.objective()
    model.projector.register_forward_hook(lambda *_: now.__setitem__(0, now[0] + 1.5))
    toy.trainer(tmp_path, callbacks=[Throughput()], log_every_n_steps=2).fit(model, Slow())
    assert (logged(tmp_path, "clips_per_second"), logged(tmp_path, "data_wait")) == ([2], [0.25])


def test_forced_consistency_adds_beta_times_the_error():
    model = toy.objective(auxiliary=ForcedConsistency(beta=0.8)).double()
    losses, views = model.losses({"views": toy.batch()["views"]})
    error = sum(consistency_error(view.features).mean() for view in views) / 2
    torch.testing.assert_close(losses["loss"], losses["objective_loss"] + 0.8 * error)
    assert model.clip_request("fit").next_clip_gap is None
    assert torch.autograd.grad(error, model.backbone.conv1.weight)[0].abs().max() > 0
