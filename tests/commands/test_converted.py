"""ReLU weights through each command."""

import json

import numpy as np
import pytest
import torch

from prednext_lightning import Finetune, load_backbone
from prednext_lightning.commands.energy import energy
from prednext_lightning.commands.search import Searcher
from tests import toy
from tests.commands.shell import CLIP, LAST, ONE_EPOCH, folder_data, prednext, results
from tests.relu import relu_weights


@pytest.fixture(scope="module")
def relu(tmp_path_factory):
    torch.save(relu_weights(), path := tmp_path_factory.mktemp("relu") / "resnet.pth")
    return path


def test_a_test_converts_on_the_training_videos_and_says_how(relu, shapes, tmp_path, caplog):
    model = ["--model", "Retrieval", "--model.pretrained", relu, "--model.backbone.neuron.levels", 3]
    prednext("test", *model, *folder_data(shapes), *CLIP, out=tmp_path)
    found = results(tmp_path)
    converted = found["history"][0]["converted"]
    assert (found["levels"], found["seen_videos"], converted["levels"], converted["clips"]) == (3, None, 3, 24)
    assert f"the ReLU network's is {converted['cosine']:.2f}" in caplog.text
    prednext("test", *model[:4], "--config", "relu_twin", *folder_data(shapes), *CLIP, out=tmp_path)
    assert (results(tmp_path)["levels"], results(tmp_path)["history"]) == (None, [{"weights": str(relu)}])


def test_distilling_to_binary_and_fine_tuning_that(relu, shapes, tmp_path):
    data = [*folder_data(shapes), *CLIP, *ONE_EPOCH]
    binary = ["--model", "Distil", "--model.pretrained", relu, "--model.backbone.neuron.levels", 1]
    prednext("fit", *binary, *data, out=tmp_path / "binary")
    taught = ["--model.pretrained", tmp_path / "binary" / LAST, "--model.auxiliary", "Distillation"]
    prednext("fit", "--model", "Finetune", *taught, *data, out=tmp_path)
    prednext("test", "--ckpt_path", tmp_path / LAST, *folder_data(shapes))
    assert (results(tmp_path)["levels"], len(results(tmp_path)["history"])) == (1, 3)
    assert "distillation_loss" in (tmp_path / "metrics.csv").read_text()


def test_the_accurate_config_resumes_without_converting_again(relu, shapes, tmp_path, caplog):
    model = ["--config", "accurate", "--model.pretrained", relu, "--model.backbone.width", 4]
    options = [*model, *folder_data(shapes), *CLIP, "--trainer.max_epochs", 2, "--ckpt_path", "last"]
    prednext("fit", *options, out=tmp_path / "whole")
    stop = {"class_path": "tests.toy.StopAt", "init_args": {"batches": 3}}
    with pytest.raises(SystemExit):
        prednext("fit", *options, "--trainer.callbacks", json.dumps([stop]), out=tmp_path / "broken")
    prednext("fit", *options, out=tmp_path / "broken")
    whole, resumed = (Finetune.load_from_checkpoint(tmp_path / each / LAST) for each in ("whole", "broken"))
    toy.assert_same_state(whole.state_dict(), resumed.state_dict())
    assert caplog.text.count("Converted to spikes") == 2


def test_search_converts_as_embed_did_and_so_does_an_export(relu, shapes, tmp_path, capsys):
    videos = shapes / "test"
    prednext("embed", relu, videos, "--out", tmp_path / "direct.npz", "--clips", 1)
    query = next(videos.rglob("*.mp4"))
    assert Searcher(relu, tmp_path / "direct.npz").search(query)[0] == (str(query), pytest.approx(1, abs=1e-5))
    with pytest.raises(SystemExit):
        prednext("export", relu, "--out", export := tmp_path / "spiking.safetensors")
    assert "Give --videos" in capsys.readouterr().err
    prednext("export", relu, "--out", export, "--videos", videos)
    prednext("embed", export, videos, "--out", tmp_path / "exported.npz", "--clips", 1)
    assert np.array_equal(*(np.load(tmp_path / name)["features"] for name in ("direct.npz", "exported.npz")))
    assert load_backbone(export).sn1.levels == 4
    assert energy(relu, videos, sample=2)[-1].accumulates == energy(export, videos, sample=2)[-1].accumulates > 0
