"""Data modules: lists and folders in, batches out."""

from prednext_lightning.data.folder import VideoFolder
from prednext_lightning.data.hmdb51 import HMDB51
from prednext_lightning.data.images import CIFAR10, ImageAugmentation, ImageDataModule, ImageFolder, ImageNet
from prednext_lightning.data.kinetics import Kinetics, MiniKinetics
from prednext_lightning.data.module import VideoDataModule
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.ucf101 import UCF101
from prednext_lightning.video.augmentation import Augmentation

__all__ = [
    "CIFAR10",
    "HMDB51",
    "UCF101",
    "Augmentation",
    "ClipRequest",
    "ImageAugmentation",
    "ImageDataModule",
    "ImageFolder",
    "ImageNet",
    "Kinetics",
    "MiniKinetics",
    "VideoDataModule",
    "VideoFolder",
]
