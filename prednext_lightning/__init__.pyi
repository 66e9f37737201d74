from .control import TD3
from .data import CIFAR10, HMDB51, UCF101, FromDataset, ImageFolder, ImageNet, Kinetics, MiniKinetics, VideoFolder
from .formats.sources import load_backbone
from .pretrain import (
    BYOL,
    AuxiliaryLoss,
    BarlowTwins,
    Distil,
    Distillation,
    ForcedConsistency,
    MoCo,
    Objective,
    PredNext,
    SimCLR,
    SimSiam,
)
from .running import Trainer
from .tasks.finetune import Finetune
from .tasks.retrieval import Retrieval

__version__: str
__all__ = [
    "BYOL", "CIFAR10", "HMDB51", "TD3", "UCF101", "AuxiliaryLoss", "BarlowTwins", "Distil", "Distillation", "Finetune",
    "ForcedConsistency", "FromDataset", "ImageFolder", "ImageNet", "Kinetics", "MiniKinetics", "MoCo", "Objective",
    "PredNext", "Retrieval", "SimCLR", "SimSiam", "Trainer", "VideoFolder", "load_backbone",
]  # fmt: skip
