"""Real files of format version 1. Every later release must open them whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from prednext_lightning import Finetune, MoCo, load_backbone
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.search import Searcher
from tests import toy
from tests.commands.shell import prednext, results
from tests.formats.make import CLIP, DATA, LAST, write_videos

STORED = Path(__file__).parent / "version_1"


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    write_videos(tmp_path / "videos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")


@pytest.mark.parametrize(("cls", "name"), [(MoCo, "pretrained"), (Finetune, "finetuned")])
def test_a_checkpoint_loads_whole_and_its_run_goes_on(cls, name, tmp_path):
    stored, model = torch.load(STORED / f"{name}.ckpt"), cls.load_from_checkpoint(STORED / f"{name}.ckpt")
    toy.assert_same_state(model.state_dict(), stored["state_dict"])
    assert (model.provenance.history, len(model.provenance.trained_on)) == (stored["prednext"]["history"], 8)

    prednext(
        "fit", "--ckpt_path", STORED / f"{name}.ckpt", *f"{DATA} {CLIP}".split(), "--trainer.max_epochs", 11, out="run"
    )
    resumed = torch.load(tmp_path / "run" / LAST)
    assert (resumed["global_step"], resumed["optimizer_states"][0]["state"][0]["step"]) == (22, 22)
    assert len(resumed["prednext"]["history"]) == len(stored["prednext"]["history"])


def test_a_checkpoint_scores_as_it_did_and_its_results_make_a_report(tmp_path):
    prednext("test", "--ckpt_path", STORED / "finetuned.ckpt", *DATA.split(), out="now")
    then = json.loads((STORED / "results.json").read_text())
    for key in ("videos", "top1", "per_class", "seen_videos", "clip", "history"):
        assert results(tmp_path / "now")[key] == then[key]
    (tmp_path / "then").mkdir()
    shutil.copy(STORED / "results.json", "then")
    prednext("report", "then", "--umap", "false")
    assert f"{100 * then['top1']:.1f}" in (tmp_path / "report/tables/results_classification.csv").read_text()


@pytest.mark.parametrize("name", ["finetuned.ckpt", "backbone.safetensors"])
def test_the_weights_give_the_stored_embeddings_and_search_them(name, tmp_path):
    tensors = safetensors.torch.load_file(STORED / "backbone.safetensors")
    toy.assert_same_state(load_backbone(STORED / name).state_dict(), tensors)
    again = embed(STORED / name, tmp_path / "videos/test", tmp_path / "x.npz", clips=2, num_workers=0)
    with np.load(STORED / "embeddings.npz") as stored:
        np.testing.assert_allclose(again.features, stored["features"], rtol=1e-6)
    (match,) = Searcher(STORED / name, STORED / "embeddings.npz").search("videos/test/b/1.y4m", k=1)
    assert (match.path[-7:], match.similarity) == ("b/1.y4m", pytest.approx(1))


@pytest.mark.parametrize("name", ["embeddings_2.npz", "embeddings_3.npz"])
def test_later_embeddings_and_a_shared_folder_open_too(name):
    later = STORED.with_name("later")
    (match,) = Searcher(later / "shared_1", later / name).search("videos/test/b/1.y4m", k=1)
    assert (match.path[-7:], match.similarity) == ("b/1.y4m", pytest.approx(1))
    shared, whole = (Finetune.load_from_checkpoint(each) for each in (later / "shared_1", STORED / "finetuned.ckpt"))
    toy.assert_same_state(shared.state_dict(), whole.state_dict())
