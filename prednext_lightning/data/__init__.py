"""Data modules: lists and folders in, batches out."""

from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.loading.image_augmentation import ImageAugmentation
from prednext_lightning.data.request import ClipRequest, DataDescription
from prednext_lightning.data.sets.cifar10 import CIFAR10
from prednext_lightning.data.sets.from_dataset import FromDataset
from prednext_lightning.data.sets.hmdb51 import HMDB51
from prednext_lightning.data.sets.image_folder import ImageFolder, ImageNet
from prednext_lightning.data.sets.kinetics import Kinetics, MiniKinetics
from prednext_lightning.data.sets.ucf101 import UCF101
from prednext_lightning.data.sets.video_folder import VideoFolder
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.video.augmentation import Augmentation

__all__ = [
    "CIFAR10",
    "HMDB51",
    "UCF101",
    "Augmentation",
    "ClipRequest",
    "DataDescription",
    "FromDataset",
    "ImageAugmentation",
    "ImageDataModule",
    "ImageFolder",
    "ImageNet",
    "Kinetics",
    "MiniKinetics",
    "VideoDataModule",
    "VideoFolder",
]
