from .control import TD3
from .data import (
    CIFAR10,
    CIFAR10DVS,
    HMDB51,
    NMNIST,
    UCF101,
    DVSGesture,
    EventFolder,
    FromDataset,
    ImageFolder,
    ImageNet,
    Kinetics,
    MiniKinetics,
    NCaltech101,
    VideoFolder,
)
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
    "BYOL", "CIFAR10", "CIFAR10DVS", "HMDB51", "NMNIST", "TD3", "UCF101", "AuxiliaryLoss", "BarlowTwins", "DVSGesture",
    "Distil", "Distillation", "EventFolder", "Finetune", "ForcedConsistency", "FromDataset", "ImageFolder", "ImageNet",
    "Kinetics", "MiniKinetics", "MoCo", "NCaltech101", "Objective", "PredNext", "Retrieval", "SimCLR", "SimSiam",
    "Trainer", "VideoFolder", "load_backbone",
]  # fmt: skip
