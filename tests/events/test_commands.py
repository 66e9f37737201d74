"""Events through every model and command."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch

from prednext_lightning import NMNIST, Finetune, MoCo, Retrieval, load_backbone
from prednext_lightning.backbones import CIFAR10Net, SEWResNet
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.predict import predict
from prednext_lightning.commands.search import Searcher
from prednext_lightning.errors import InputError
from prednext_lightning.events import read_events
from tests import toy
from tests.commands.shell import BACKBONE, CPU, HEADS, LAST, ONE_EPOCH, QUICK, prednext, results
from tests.events.files import write, write_bars


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_bars(tmp_path_factory.mktemp("bars"))


def options(root, kind="NMNIST"):
    return ["--data", kind, "--data.root", root, *QUICK, *CPU]


def small(root, **given):
    return NMNIST(root, frames=3, size=16, batch_size=4, **{"num_workers": 0} | given)


@pytest.fixture(scope="module")
def runs(root, tmp_path_factory):
    out, clip = tmp_path_factory.mktemp("runs"), ["--data.frames", "3", "--data.size", "16"]
    model = ["--model", "SimCLR", "--model.auxiliary", "PredNext", *HEADS, *BACKBONE]
    prednext("fit", *model, *options(root), *clip, *ONE_EPOCH, out=out / "pre")
    start = ["--config", "events", *BACKBONE, "--model.pretrained", out / "pre" / LAST, "--model.lr", "0.03"]
    prednext("fit", *start, *options(root), *clip, "--trainer.max_epochs", "25", out=out / "tuned")
    return out


def test_a_model_learns_and_every_command_takes_it(root, runs, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *a, **k: None)  # Rendering takes most of the time.
    tuned, query = runs / "tuned" / LAST, root / "Test/1/00001.bin"
    prednext("test", "--ckpt_path", tuned, *options(root))
    assert results(runs / "tuned")["top1"] == 1 and results(runs / "tuned")["clip"]["share"] is None
    prednext("test", "--model", "Retrieval", "--model.pretrained", runs / "pre" / LAST, *options(root))
    assert results(runs / "pre")["clip"]["share"] == 0.5
    prednext("report", runs / "pre", runs / "tuned", "--out", tmp_path / "report")
    assert "recordings" in (tmp_path / "report/index.html").read_text()

    prednext("predict", tuned, root / "Test", "--out", tmp_path / "labels.csv")
    assert [row["class_1"] for row in csv.DictReader((tmp_path / "labels.csv").read_text().splitlines())] == [*"0011"]
    prednext("export", tuned, "--out", exported := tmp_path / "model.safetensors")
    assert load_backbone(exported).conv1.weight.shape[1] == 2
    prednext("embed", exported, root, "--out", tmp_path / "all.npz")
    assert Searcher(tuned, tmp_path / "all.npz").search(query, 1)[0].similarity == pytest.approx(1)
    prednext("energy", tuned, query, "--out", tmp_path / "energy.csv")
    first = next(csv.DictReader((tmp_path / "energy.csv").read_text().splitlines()))
    assert float(first["accumulates"]) > float(first["multiply_accumulates"]) == 0
    prednext("check", "--data", "EventFolder", "--data.root", root, "--out", tmp_path)
    assert json.loads((tmp_path / "check.json").read_text())["splits"]["test"]["usable"] == 4
    assert (tmp_path / "clips.png").exists()


def test_a_timeline_and_a_search_find_each_part_of_a_long_recording(root, runs, tmp_path):
    parts = [np.stack(read_events(root / f"Test/{label}/0000{label}.bin"), axis=1) for label in (0, 1, 0)]
    joined = np.concatenate([part + np.array([12_000 * place, 0, 0, 0]) for place, part in enumerate(parts)])
    path, tuned = write(tmp_path / "long.bin", joined), runs / "tuned" / LAST
    with pytest.raises(InputError, match="--window"):
        predict(tuned, path, tmp_path / "x.csv", timeline=True)
    found = predict(tuned, path, tmp_path / "x.csv", timeline=True, window=0.012, steadiness=0)
    assert [each.label for each in found] == [*"010"] and found[1].start == pytest.approx(0.012, abs=0.004)
    embed(tuned, path, tmp_path / "x.npz", window=0.012)
    best = Searcher(tuned, tmp_path / "x.npz").search(root / "Test/1/00001.bin")[0]
    assert best.start == pytest.approx(0.012, abs=0.0061)


def test_a_timeline_lists_its_files_once_and_refuses_parts(root, runs, tmp_path, caplog):
    shutil.copy(root / "Test/1/00001.bin", tmp_path)
    (tmp_path / "parts.csv").write_text("path,end\n00001.bin,0.005\n")
    with caplog.at_level("INFO", "prednext_lightning"):
        predict(runs / "tuned" / LAST, tmp_path, tmp_path / "x.csv", timeline=True, window=0.012)
    assert caplog.text.count("Left out") == 1
    with pytest.raises(InputError, match="whole files"):
        predict(runs / "tuned" / LAST, tmp_path / "parts.csv", tmp_path / "y.csv", timeline=True, window=0.012)


def test_a_renamed_training_recording_is_not_scored(root, runs, tmp_path, capsys):
    shutil.copytree(root / "Train", tmp_path / "test")
    with pytest.raises(SystemExit):
        prednext("test", "--ckpt_path", runs / "tuned" / LAST, *options(tmp_path, "EventFolder"), out=tmp_path)
    assert "8 of the 8 test recordings were trained on" in capsys.readouterr().err


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.weekly] * (x is not MoCo)) for x in toy.OBJECTIVES]
)
def test_each_objective_resumes_exactly(root, tmp_path, kind):
    settings = {"max_epochs": 2, "checkpoint_minutes": 0}
    toy.trainer(tmp_path / "whole", **settings).fit(whole := toy.objective(kind, prednext=True), small(root))
    with pytest.raises(ConnectionAbortedError):
        toy.trainer(tmp_path, callbacks=[toy.StopAt(3)], **settings).fit(
            toy.objective(kind, prednext=True), small(root)
        )
    resumed, workers = toy.objective(kind, prednext=True), int(kind is MoCo)
    toy.trainer(tmp_path, **settings).fit(resumed, small(root, num_workers=workers), ckpt_path="last")
    toy.assert_same_state(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize("kind", [SEWResNet, CIFAR10Net])
def test_channels_follow_the_data_as_if_they_were_given(root, tmp_path, kind):
    states = []
    for given in None, 2:
        torch.manual_seed(0)
        model, data = Finetune(kind(width=2, in_channels=given)), NMNIST(root, frames=2, num_workers=0)
        toy.trainer(tmp_path / str(given)).fit(model, data)
        states.append(model.state_dict())
    toy.assert_same_state(*states)
    toy.trainer(tmp_path).test(again := Finetune(kind(width=2)), data, ckpt_path=tmp_path / "None" / LAST)
    toy.assert_same_state(again.state_dict(), states[0])


def test_a_network_for_video_is_refused(root, tmp_path):
    with pytest.raises(InputError, match="2 channels, and the backbone takes 3"):
        toy.trainer(tmp_path).fit(Finetune(SEWResNet(width=2, in_channels=3)), small(root))
    toy.trainer(tmp_path).fit(toy.objective(), toy.ToyData())
    with pytest.raises(InputError, match=r"\[T, B, 3, H, W\]"):
        toy.trainer(tmp_path).test(Retrieval(pretrained=tmp_path / LAST), small(root))


def test_a_pause_is_no_fault_and_a_query_spans_it(root, runs, tmp_path):
    parts = [np.stack(read_events(root / f"Test/{label}/0000{label}.bin"), axis=1) for label in (0, 1)]
    path = write(tmp_path / "paused.bin", np.concatenate([parts[0], parts[1] + np.array([90_000, 0, 0, 0])]))
    stored = embed(runs / "tuned" / LAST, path, tmp_path / "x.npz", window=0.012)
    (moment,) = Searcher(runs / "tuned" / LAST, tmp_path / "x.npz").search(path, 1)
    assert not len(stored.left_out) and moment[1:] == pytest.approx((1, 0, stored.ranges[-1, 1]))
