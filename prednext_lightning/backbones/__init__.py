"""Spiking networks that map clips `[T, B, C, H, W]` to features `[T, B, D]`, with `D` in `out_features`."""

from prednext_lightning.backbones.adapter import SpikingJellyBackbone
from prednext_lightning.backbones.cifar import CIFAR10Net, CIFAR10NetSeq
from prednext_lightning.backbones.converted import ConvertedResNet
from prednext_lightning.backbones.operations import Operations, count_operations
from prednext_lightning.backbones.resnet import SEWResNet, SpikingResNet
from prednext_lightning.backbones.two_stream import TwoStream

__all__ = [
    "CIFAR10Net",
    "CIFAR10NetSeq",
    "ConvertedResNet",
    "Operations",
    "SEWResNet",
    "SpikingJellyBackbone",
    "SpikingResNet",
    "TwoStream",
    "count_operations",
]
