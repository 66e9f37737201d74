"""Writes the files of one format version into the current folder: `python -m tests.formats.make`.

Those in `version_1/` are from commit 6183428, and are never written again. Those in `later/` are named for their
versions, and were made from `version_1/finetuned.ckpt` by `embed` and `export`.
"""

import shutil
from pathlib import Path

import numpy as np

from prednext_lightning.cli import main

LAST = "checkpoints/last.ckpt"
QUIET = "--trainer.accelerator cpu --trainer.enable_progress_bar false"
DATA = f"--data VideoFolder --data.root videos --data.batch_size 4 --data.num_workers 0 {QUIET}"
CLIP = "--data.frames 3 --data.stride 1 --data.size 32"


def write_videos(root):
    """Raw video, whose bytes, and so whose identities, depend on no encoder."""
    time, rows, columns = np.ogrid[:8, :32, :32]
    names = [
        f"{split}/{label}/{n}" for split, count in (("train", 4), ("test", 2)) for label in "ab" for n in range(count)
    ]
    for number, name in enumerate(names):
        luma = ((rows * (1 + number % 3) + columns * (1 + number // 3) + 5 * time) * 9 % 256).astype(np.uint8)
        (path := root / f"{name}.y4m").parent.mkdir(parents=True, exist_ok=True)
        frames = (b"FRAME\n" + frame.tobytes() for frame in luma)
        path.write_bytes(b"YUV4MPEG2 W32 H32 F25:1 Ip A1:1 Cmono\n" + b"".join(frames))


if __name__ == "__main__":
    write_videos(Path("videos"))
    network = "--model.backbone.width 1 --model.backbone.neuron PLIF --model.backbone.neuron.self_prediction true"
    heads = "--model.hidden_dim 4 --model.projection_dim 4 --model.queue_size 8"
    auxiliary = "--model.auxiliary PredNext --model.auxiliary.hidden_dim 4"
    run = f"{DATA} {CLIP} --trainer.max_epochs 10 --trainer.monitors false --trainer.default_root_dir"
    for command in (
        f"fit --model MoCo {heads} {auxiliary} {network} {run} pretrained",
        f"fit --model Finetune --model.pretrained pretrained/{LAST} --model.lr 0.01 {run} finetuned",
        f"test --ckpt_path finetuned/{LAST} {DATA}",
        f"export finetuned/{LAST} --out backbone.safetensors",
        f"embed finetuned/{LAST} videos/test --out embeddings.npz --clips 2 --num_workers 0",
    ):
        main(command.split())
    for name in ("pretrained", "finetuned"):
        shutil.move(f"{name}/{LAST}", f"{name}.ckpt")
    shutil.move("finetuned/results.json", "results.json")
    for name in ("pretrained", "finetuned", "videos"):
        shutil.rmtree(name)
