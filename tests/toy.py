"""Tiny models, and clips made in memory, for tests that are not about video files."""

import errno
import os
import socket
from copy import replace
from types import SimpleNamespace

import lightning.pytorch as pl
import numpy as np
import torch

from prednext_lightning import BYOL, BarlowTwins, FromDataset, MoCo, PredNext, SimCLR, SimSiam, Trainer
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.loading.order import Draw, evaluation_loader, training_loader

OBJECTIVES = {
    SimCLR: {},
    MoCo: {"queue_size": 10},
    BYOL: {"predictor_dim": 5},
    SimSiam: {"predictor_dim": 5},
    BarlowTwins: {},
}
QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}


def objective(cls=SimCLR, prednext=False, seed=0, **options):
    torch.manual_seed(seed)
    defaults = {"backbone": SEWResNet(width=2), "hidden_dim": 12, "projection_dim": 6, **OBJECTIVES[cls]}
    return cls(**{"auxiliary": PredNext(hidden_dim=7) if prednext else None, **defaults, **options})


def trainer(folder, **options):
    return Trainer(default_root_dir=folder, **{**QUIET, "max_epochs": 1, "monitors": False, **options})


def batch(videos=4, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    clips = torch.randn(4, 3, videos, 3, 16, 16, generator=generator, dtype=dtype)
    return {"views": list(clips[:2]), "next_views": list(clips[2:]), "labels": torch.arange(videos) % 2}


def firing(network, clips):
    """In evaluation mode, with the running statistics of `clips`. Fresh ones would leave it silent."""
    for module in network.modules():
        if "momentum" in vars(module):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(clips)
    return network.eval()


def assert_same_state(first, second, **tolerance):
    torch.testing.assert_close(dict(first), dict(second), **{"rtol": 0, "atol": 0, **tolerance})


class Clips(torch.utils.data.Dataset):
    """Each video is noise around a mean of its own, so that any two shards differ in their means."""

    def __init__(self, ids, classes, request):
        self.ids, self.classes, self.request = ids, classes, request

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, key):
        video = self.ids[key.index]
        rng = np.random.default_rng(key.seed if isinstance(key, Draw) else video)
        clips = torch.tensor(rng.normal(video % 5 - 2, 1, (4, 3, 3, 16, 16)), dtype=torch.float32)
        sample = {"labels": video % self.classes, "index": key.index}
        if not isinstance(key, Draw):
            return sample | {"clips": clips[:2].transpose(0, 1), "scored": not key.padding}
        if self.request.next_clip_gap is not None:
            sample["next_views"] = list(clips[2 : 2 + self.request.views])
        return sample | {"views": list(clips[: self.request.views])}


class ToyData(FromDataset):
    def __init__(self, train=range(8), test=range(100, 105), batch_size=4, classes=2, validate=False):
        super().__init__([torch.zeros(3, 3, 16, 16)], batch_size=batch_size)
        self.recipe = replace(self.recipe, pretrain_epochs=3, finetune_epochs=2)
        self.ids, self.validate = {"train": list(train), "test": list(test)}, validate
        self.classes = [f"class {number}" for number in range(classes)]

    def check_request(self):
        pass

    def open_splits(self, stage):
        self.validation_split = "val"

    def table(self, split):
        labels = self.video_ids(split)[:, 0] % len(self.classes)
        return SimpleNamespace(labels=labels, path=str, ranges=np.tile([0, np.inf], (len(labels), 1)))

    def video_ids(self, split):
        return np.array(self.ids[split])[:, None]

    def summary(self):
        return {"name": "toy"}

    def clips(self, split):
        return Clips(self.ids[split], len(self.classes), self.request)

    def train_dataloader(self):
        return training_loader(self.clips("train"), self.batch_size, self.trainer)

    def val_dataloader(self):
        return self.test_dataloader() if self.validate else []

    def test_dataloader(self):
        test = evaluation_loader(self.clips("test"), 2)
        return [evaluation_loader(self.clips("train"), 2), test] if self.request.gallery else test

    def on_after_batch_transfer(self, batch, dataloader_idx):
        views = {key: [view.transpose(0, 1) for view in batch[key]] for key in batch if key.endswith("views")}
        return batch | views | ({"clips": batch["clips"].transpose(0, 1)} if "clips" in batch else {})


class StopAt(pl.Callback):
    """Dies as if killed, just before this many batches have been seen."""

    def __init__(self, batches):
        self.left = batches

    def on_train_batch_start(self, *args):
        self.left -= 1
        if self.left < 0:
            raise ConnectionAbortedError


class At(pl.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_start(self, trainer, module, *args):
        if trainer.global_step == self.step:
            self.action(module)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def no_space(*args):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
