"""Colour augmentation and normalisation, batched on the training device."""

from prednext_lightning.video.colour.apply import blur_, normalise, recolour
from prednext_lightning.video.colour.stages import MEAN, STD, stages

__all__ = ["MEAN", "STD", "blur_", "normalise", "recolour", "stages"]
