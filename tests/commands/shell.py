"""Options that shrink any command, and the command itself in this process or in another."""

import json
import sys

from prednext_lightning.cli import main

COMMAND = [sys.executable, "-m", "prednext_lightning"]
LAST = "checkpoints/last.ckpt"
ONE_EPOCH = ["--trainer.max_epochs", "1"]
BACKBONE = ["--model.backbone", "prednext_lightning.backbones.SEWResNet", "--model.backbone.width", "2"]
HEADS = ["--model.hidden_dim", "8", "--model.projection_dim", "8"]
CLIP = ["--data.frames", "3", "--data.stride", "2", "--data.size", "16"]
QUICK = ["--data.batch_size", "6", "--data.num_workers", "0", "--trainer.enable_progress_bar", "false"]
CPU = ["--trainer.accelerator", "cpu"]


def folder_data(root):
    return ["--data", "VideoFolder", "--data.root", str(root), *QUICK, *CPU]


def prednext(*args, out=None):
    main([*map(str, args), *([] if out is None else ["--trainer.default_root_dir", str(out)])])


def results(folder):
    return json.loads((folder / "results.json").read_text())
