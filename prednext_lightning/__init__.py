"""Pretrain spiking neural networks on video without labels, fine-tune them and search with them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prednext_lightning.control import TD3
    from prednext_lightning.data import (
        CIFAR10,
        HMDB51,
        UCF101,
        ImageFolder,
        ImageNet,
        Kinetics,
        MiniKinetics,
        VideoFolder,
    )
    from prednext_lightning.finetune import Finetune
    from prednext_lightning.pretrain import (
        BYOL,
        AuxiliaryLoss,
        BarlowTwins,
        ForcedConsistency,
        MoCo,
        Objective,
        PredNext,
        SimCLR,
        SimSiam,
    )
    from prednext_lightning.retrieval import Retrieval
    from prednext_lightning.running import Trainer
    from prednext_lightning.weights import load_backbone

__version__ = "0.3.0"

# Names are imported on first use, so that `prednext --help` does not wait for torch.
_HOMES = {
    "control": ("TD3",),
    "data": ("CIFAR10", "HMDB51", "UCF101", "ImageFolder", "ImageNet", "Kinetics", "MiniKinetics", "VideoFolder"),
    "finetune": ("Finetune",),
    "pretrain": (
        "BYOL",
        "AuxiliaryLoss",
        "BarlowTwins",
        "ForcedConsistency",
        "MoCo",
        "Objective",
        "PredNext",
        "SimCLR",
        "SimSiam",
    ),
    "retrieval": ("Retrieval",),
    "weights": ("load_backbone",),
    "running": ("Trainer",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
