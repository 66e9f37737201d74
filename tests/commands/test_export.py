"""`export` to ONNX, to NIR and to a shared folder, from real checkpoints."""

import json
import subprocess
import sys

import huggingface_hub
import nir
import numpy as np
import onnxruntime
import pytest
import torch
from spikingjelly.activation_based.nir_exchange import import_from_nir

from prednext_lightning import Finetune
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.predict import predict
from prednext_lightning.errors import InputError
from prednext_lightning.video import read_frames
from prednext_lightning.video.clips import resized
from prednext_lightning.video.colour import normalise
from tests.commands.shell import LAST, folder_data, prednext, results

WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = None
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
(shares,) = session.run(["probabilities"], {"clips": np.load(sys.argv[2])})
print(json.dumps([json.loads(session.get_modelmeta().custom_metadata_map["prednext"])["classes"], shares.tolist()]))
"""


@pytest.fixture(scope="module")
def clips(shapes):
    """uint8 `[B, T, H, W, 3]` that are wider than high, and the same as the model takes them."""
    frames = torch.stack([read_frames(each, [0, 2, 4, 6]).movedim(1, -1) for each in sorted(shapes.rglob("*.mp4"))])
    wide = torch.cat([frames[..., :3, :], frames, frames[..., :4, :]], dim=3)
    return wide.numpy(), normalise(resized(frames.flatten(0, 1).contiguous(), 32, 32).unflatten(0, (-1, 4)))


def test_onnx_runtime_gives_the_models_probabilities_without_torch(firing, clips, tmp_path):
    prednext("export", firing, "--out", tmp_path / "x.onnx")
    np.save(tmp_path / "clips.npy", clips[0])
    command = [sys.executable, "-c", WITHOUT_TORCH, tmp_path / "x.onnx", tmp_path / "clips.npy"]
    classes, shares = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    model = Finetune.load_from_checkpoint(firing).eval()
    errors = (torch.tensor(shares) - model(clips[1]).softmax(dim=1)).abs().amax(dim=1)
    assert classes == model.classes and errors.median() < 1e-5
    assert b"/prednext_lightning/" not in (tmp_path / "x.onnx").read_bytes()
    assert onnxruntime.InferenceSession(tmp_path / "x.onnx").get_inputs()[0].shape[1] == "frames"


def test_spikingjelly_runs_the_nir_file(firing, clips, tmp_path):
    prednext("export", firing, "--out", tmp_path / "x.nir")
    graph, model = nir.read(tmp_path / "x.nir"), Finetune.load_from_checkpoint(firing).eval()
    logits, _ = import_from_nir(graph, step_mode="m")(clips[1].contiguous())
    assert (logits.mean(dim=0) - model(clips[1])).abs().amax(dim=1).median() < 1e-5
    assert json.loads(graph.metadata["prednext"])["classes"] == model.classes


def test_a_shared_folder_stands_in_for_its_checkpoint(firing, shapes, tmp_path, monkeypatch):
    prednext("test", "--ckpt_path", firing, *folder_data(shapes))
    prednext("export", firing, "--out", folder := tmp_path / "my_model")
    scores, videos = results(firing.parent.parent), shapes / "test"
    assert f"top-1 {scores['top1']:.1%}" in (folder / "README.md").read_text()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: {"me/mine": folder}[name] / file)
    expected = predict(firing, videos, tmp_path / "x.csv", num_workers=0)
    embed(firing, videos, tmp_path / "x.npz", 1, num_workers=0)
    for number, source in enumerate([folder, "me/mine"]):
        assert predict(source, videos, tmp_path / f"{number}.csv", num_workers=0) == expected
        prednext("search", source, tmp_path / "x.npz", expected[0].path)
        prednext("test", "--ckpt_path", source, *folder_data(shapes), out=tmp_path / str(number))
        assert all(results(tmp_path / str(number))[key] == scores[key] for key in ("per_class", "seen_videos"))
    prednext("export", "me/mine", "--out", tmp_path / "again")
    assert (tmp_path / "again/head.safetensors").read_bytes() == (folder / "head.safetensors").read_bytes()
    with pytest.raises(SystemExit):
        prednext("export", firing, "--out", folder)


def test_a_shared_folder_names_no_path_and_may_have_no_head(finetuned, pretrained, shapes, tmp_path):
    prednext("export", finetuned / LAST, "--out", tmp_path / "tuned")
    assert not any(str(finetuned).encode() in each.read_bytes() for each in (tmp_path / "tuned").iterdir())
    prednext("export", pretrained / LAST, "--out", tmp_path / "plain")
    assert "SimSiam + PredNext" in (tmp_path / "plain/README.md").read_text()
    with pytest.raises(InputError, match="no head"):
        predict(tmp_path / "plain", shapes, tmp_path / "x.csv")
