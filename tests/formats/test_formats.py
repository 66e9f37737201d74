"""Files as each format version wrote them, spelled out here. Every later release must open them whole."""

import json

import numpy as np
import safetensors.torch
import torch

from prednext_lightning import Finetune, load_backbone
from prednext_lightning.formats.embeddings import Embeddings
from prednext_lightning.formats.sources import read_backbone
from tests import toy

NEURON = {"class_path": "prednext_lightning.neurons.LIF", "init_args": {"tau": 3.0, "decay_input": True}}
BACKBONE = {
    "class_path": "prednext_lightning.backbones.SEWResNet",
    "init_args": {"depth": 18, "width": 1, "neuron": NEURON, "recompute": False, "in_channels": 3, "stem": "standard"},
}
CLIP = {"frames": 16, "stride": 2, "size": 128, "fps": None}
HEADER = {"format_version": 1, "release": "0.1.0", "backbone": BACKBONE, "clip": CLIP, "history": [{"weights": "x"}]}
WEIGHTS = {key: torch.ones_like(value) for key, value in toy.SEWResNet(width=1).state_dict().items()}
FINGERPRINT = "7b41bec8a6d3b89b0fa06a17ec5750c7932ff6ba6cf8606ecdd99f3d93e66c48"


def test_checkpoint_version_1(tmp_path):
    model = {"class_path": "prednext_lightning.Finetune", "init_args": {"backbone": BACKBONE, "pretrained": "gone"}}
    progress = {"step": 9, "epoch_losses": {}, "max_epochs": 3, "max_steps": -1}
    ours = HEADER | {"model": model, "classes": ["a", "b"], "trained_on": torch.tensor([-2, 1]), "progress": progress}
    state = {f"backbone.{key}": value for key, value in WEIGHTS.items()}
    state |= {"head.weight": torch.ones(2, 8), "head.bias": torch.ones(2)}
    torch.save({"prednext": ours, "state_dict": state}, path := tmp_path / "last.ckpt")
    loaded = Finetune.load_from_checkpoint(path)
    toy.assert_same_state(loaded.state_dict(), state)
    assert (loaded.classes, loaded.provenance.clip, loaded.provenance.trained_on.tolist()) == (
        ["a", "b"],
        CLIP,
        [-2, 1],
    )
    # The file names none of these, so changing their defaults needs a migration.
    assert loaded.backbone.sn1.rule == (False, True, False, False, False, True, False, False, False)
    assert loaded.backbone.sn1.alpha == 2
    assert (loaded.backbone.sn1.tau, loaded.backbone.sn1.v_threshold) == (3, 0.5)
    assert read_backbone(path).fingerprint() == FINGERPRINT


def test_export_version_1(tmp_path):
    header = json.dumps(HEADER | {"trained_on": "/v////////8BAAAAAAAAAA=="})
    safetensors.torch.save_file(WEIGHTS, path := tmp_path / "backbone.safetensors", {"prednext": header})
    toy.assert_same_state(load_backbone(path).state_dict(), WEIGHTS)
    assert read_backbone(path).provenance.trained_on.tolist() == [-2, 1]
    assert read_backbone(path).fingerprint() == FINGERPRINT


def test_embeddings_version_1(tmp_path):
    settings = json.dumps({"release": "0.1.0", "weights": FINGERPRINT, "clips": 10, "clip": CLIP})
    arrays = {"features": np.float32([[1, 2]]), "paths": ["/a.mp4"], "left_out": ["/b.mp4"]}
    np.savez(tmp_path / "x.npz", format_version=1, settings=settings, **arrays)
    stored = Embeddings.read(tmp_path / "x.npz")
    assert (stored.weights, stored.clips, stored.clip) == (FINGERPRINT, 10, CLIP)
    assert [getattr(stored, name).tolist() for name in arrays] == [[[1, 2]], ["/a.mp4"], ["/b.mp4"]]
