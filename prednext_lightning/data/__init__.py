"""Data modules: lists and folders in, batches out."""

from prednext_lightning.data.events import EventDataModule
from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.loading.image_augmentation import ImageAugmentation
from prednext_lightning.data.request import ClipRequest, DataDescription
from prednext_lightning.data.sets.cifar10 import CIFAR10
from prednext_lightning.data.sets.dvs_gesture import DVSGesture
from prednext_lightning.data.sets.event_sets import CIFAR10DVS, NMNIST, NCaltech101
from prednext_lightning.data.sets.from_dataset import FromDataset
from prednext_lightning.data.sets.hmdb51 import HMDB51
from prednext_lightning.data.sets.image_folder import ImageFolder, ImageNet
from prednext_lightning.data.sets.kinetics import Kinetics, MiniKinetics
from prednext_lightning.data.sets.own_recordings import EventFolder, VideoFolder
from prednext_lightning.data.sets.ucf101 import UCF101
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.events.augmentation import EventAugmentation
from prednext_lightning.video.augmentation import Augmentation

__all__ = [
    "CIFAR10",
    "CIFAR10DVS",
    "HMDB51",
    "NMNIST",
    "UCF101",
    "Augmentation",
    "ClipRequest",
    "DVSGesture",
    "DataDescription",
    "EventAugmentation",
    "EventDataModule",
    "EventFolder",
    "FromDataset",
    "ImageAugmentation",
    "ImageDataModule",
    "ImageFolder",
    "ImageNet",
    "Kinetics",
    "MiniKinetics",
    "NCaltech101",
    "VideoDataModule",
    "VideoFolder",
]
