"""Run folders with chosen numbers, in the form that `fit` and `test` write. tests/study reports on real ones."""

import copy
import json
import os
from dataclasses import asdict

import numpy as np
from matplotlib.figure import Figure

from prednext_lightning.report.examples import Sample
from prednext_lightning.video.augmentation import Augmentation

CLIP = {"frames": 16, "stride": 2, "size": 128, "fps": None}


def skip_rendering(monkeypatch):
    """Figures are built, but their files stay empty, which saves seconds for each. The weekly run renders all."""
    if not os.environ.get("PREDNEXT_TEST_ALL"):
        monkeypatch.setattr(Figure, "savefig", lambda *args, **options: None)


def spec(name, **arguments):
    return {"class_path": f"prednext_lightning.{name}", "init_args": arguments}


BACKBONE = spec("backbones.SEWResNet", depth=18, width=64, neuron=None, stem="standard")
PREDNEXT = spec("PredNext", alpha=0.5, step=True, clip=True, cross_view=True, steps_ahead=1, hidden_dim=512, gap=0)


def results(seed=0, recall=0.3, auxiliary=None, classes=("a", "b"), **training):
    """Retrieval after the paper's SimCLR pretraining on UCF101."""
    data = {"name": "UCF101", "split": 1}
    model = spec("SimCLR", backbone=BACKBONE, auxiliary=auxiliary, temperature=0.5, projection_dim=256, hidden_dim=2048)
    pretraining = {
        "model": model,
        "optimiser": {"lr": 0.002, "weight_decay": 1e-6, "warmup": 0.1},
        "seed": seed,
        "accumulate_grad_batches": 1,
        "data": data | CLIP | {"batch_size": 128, "clips_per_video": 1, "videos": 9537},
        "steps": 14800,
        "epochs": 200.0,
    }
    pretraining["data"]["augmentation"] = asdict(Augmentation())
    scores = {"videos": 3783, "recall@1": recall, "recall@5": 0.5, "consistency_error": 0.25}
    return copy.deepcopy(
        {"format_version": 1, **scores, "seen_videos": 0, "clips": 10, "gallery_videos": 9537, "checkpoint": None}
        | {"per_class": {name: {"videos": 5, "recall@1": recall / (n + 1)} for n, name in enumerate(classes)}}
        | {"model": spec("Retrieval", backbone=BACKBONE, clips=10, frames=None, pretrained=f"seed{seed}.ckpt")}
        | {"history": [pretraining | training], "clip": CLIP, "data": data}
    )


def write_run(folder, content, metrics=None, examples=False, name="results.json"):
    folder.mkdir(parents=True, exist_ok=True)
    content = content | {"checkpoint": str(folder / "checkpoints/last.ckpt")}
    if examples:
        rng, classes = np.random.default_rng(0), np.array(list(content["per_class"])[:2])
        frames = rng.integers(256, size=(2, 4, 8, 8, 3), dtype=np.uint8)
        found = classes[[[0, 0, 1, 0], [1, 0, 1, 1]]]
        content["examples"] = Sample(rng.random((2, 4, 8)), classes, frames, found, rng.random((2, 3))).write(folder)
    (folder / name).write_text(json.dumps(content))
    if metrics is not None:
        (folder / "metrics.csv").write_text(metrics)
    return folder
