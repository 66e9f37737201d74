"""Three official layouts of six tiny videos each, and the overlay that shrinks a study to them."""

import numpy as np
import torch
import yaml

from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.synthetic import write_video

CLASSES = ("Left", "Right")
SPLITS = ("train", "train", "test")
TINY = {
    "seeds": [0],
    "options": "--config cpu --data.size 8 --data.batch_size 4 --data.num_workers 0 --trainer.max_steps 1 "
    "--trainer.enable_progress_bar false",
    "network": "--model.backbone SEWResNet --model.backbone.width 2",
    "finetune": "--model.test_clips 1",
    "retrieve": "--model.clips 1",
}


def write_data(folder):
    """Returns each data set's root by its name in the shipped studies."""
    rng = np.random.default_rng(0)
    lists = {}
    videos = [(name, split, f"{name[0]}{n}_________") for name in CLASSES for n, split in enumerate(SPLITS)]

    def add(path, line):
        lists.setdefault(folder / path, []).append(line)

    for number, name in enumerate(CLASSES, 1):
        add("ucf101/lists/classInd.txt", f"{number} {name}")
    for name, split, video in videos:
        for data in ("ucf101", "hmdb51", "mini_kinetics"):
            write_video(folder / data / name / f"{video}.mp4", rng.integers(256, size=(20, 16, 16, 3), dtype=np.uint8))
        add(f"ucf101/lists/{split}list01.txt", f"{name}/{video}.avi")
        add(f"hmdb51/lists/{name}_test_split1.txt", f"{video}.avi {1 if split == 'train' else 2}")
        part = "train" if split == "train" else "val"
        add(f"mini_kinetics/{part}_ytid_list.txt", video)
        add(f"mini_kinetics/{part}.csv", f"{name},{video}")
    for path, lines in lists.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(["label,youtube_id"] * (path.suffix == ".csv") + lines) + "\n")
    return {name: folder / name for name in ("ucf101", "hmdb51", "mini_kinetics")}


def write_imagenet(path):
    torch.manual_seed(0)
    torch.save(SEWResNet(width=2).state_dict(), path)
    return path


def write_yaml(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return str(path)
