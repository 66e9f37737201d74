"""Mixup and CutMix, for images and clips alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.data.request import ClipRequest


def draw_mixing(augmentation: Any, request: ClipRequest, rng: np.random.Generator) -> dict[str, int]:
    """The seed of a sample's mixing, if it has any."""
    mixes = request.labelled and (augmentation.mixup or augmentation.cutmix)
    return {"mixing_seed": int(rng.integers(2**62))} if mixes else {}


def mix(clips: Tensor, labels: Tensor, classes: int, mixup: float, cutmix: float, seed: int) -> tuple[Tensor, Tensor]:
    """Each of the float clips `[T, B, C, H, W]` mixed with the one before it, and each class's share in it."""
    from torchvision import tv_tensors  # Late, since torchvision is slow to load.
    from torchvision.transforms import v2

    alphas = {v2.MixUp: mixup, v2.CutMix: cutmix}
    mixers = [kind(alpha=float(alpha), num_classes=classes) for kind, alpha in alphas.items() if alpha]
    if not mixers:
        return clips, labels
    with seeded(seed):
        videos, shares = v2.RandomChoice(mixers)(tv_tensors.Video(clips.transpose(0, 1)), labels)
    return videos.as_subclass(Tensor).transpose(0, 1), shares


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Within it, torchvision's draws follow from `seed`. Torch's generator is as it was afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
