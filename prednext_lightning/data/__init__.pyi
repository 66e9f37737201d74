from .events import EventAugmentation, EventDataModule
from .images import ImageDataModule
from .loading.image_augmentation import ImageAugmentation
from .request import ClipRequest, DataDescription
from .sets.cifar10 import CIFAR10
from .sets.dvs_gesture import DVSGesture
from .sets.event_sets import CIFAR10DVS, NMNIST, NCaltech101
from .sets.from_dataset import FromDataset
from .sets.hmdb51 import HMDB51
from .sets.image_folder import ImageFolder, ImageNet
from .sets.kinetics import Kinetics, MiniKinetics
from .sets.own_recordings import EventFolder, VideoFolder
from .sets.ucf101 import UCF101
from .videos import Augmentation, VideoDataModule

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
