"""Image data sets. An image becomes a clip: repeated at every time step, or one column at a time."""

from prednext_lightning.data.images.augmentation import ImageAugmentation
from prednext_lightning.data.images.cifar10 import CIFAR10
from prednext_lightning.data.images.folder import ImageFolder, ImageNet
from prednext_lightning.data.images.module import ImageDataModule

__all__ = ["CIFAR10", "ImageAugmentation", "ImageDataModule", "ImageFolder", "ImageNet"]
