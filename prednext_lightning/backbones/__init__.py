"""Spiking networks that map clips `[T, B, C, H, W]` to features `[T, B, D]`, with `D` in `out_features`."""

from prednext_lightning.backbones.resnet import SEWResNet, SpikingResNet

__all__ = ["SEWResNet", "SpikingResNet"]
