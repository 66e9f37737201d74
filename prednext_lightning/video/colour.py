"""Colour augmentation and normalisation, batched on the training device.

Brightness, contrast, saturation, hue and grey are each a stage `x <- clamp(M x + c * mean grey of the frame, 0, 1)`
on RGB pixels. So clips that drew different operations in different orders still run as one batch.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from prednext_lightning.video.augmentation import Colour

MEAN, STD = 0.45, 0.225
STAGES = 5
GREY = (0.2989, 0.587, 0.114)  # torchvision's weights

_SAME = np.eye(3)
_TO_GREY = np.tile(GREY, (3, 1))
_ONTO_GREY_AXIS = np.full((3, 3), 1 / 3)
_ACROSS_GREY_AXIS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def stages(colour: Colour) -> NDArray[np.float32]:
    """`[STAGES, 10]`: for each stage the rows of M, then c."""
    operations = [*colour.jitter, ("saturation", 0.0)] if colour.grey else colour.jitter
    table = np.tile(_stage("brightness", 1.0), (STAGES, 1))
    for place, (name, amount) in enumerate(operations):
        table[place] = _stage(name, amount)
    return table


def _stage(name: str, amount: float) -> NDArray[np.float32]:
    matrix = amount * _SAME
    if name == "saturation":
        matrix += (1 - amount) * _TO_GREY
    elif name == "hue":
        cos, sin = math.cos(math.tau * amount), math.sin(math.tau * amount)
        matrix = cos * _SAME + (1 - cos) * _ONTO_GREY_AXIS + sin * _ACROSS_GREY_AXIS
    return np.append(matrix, 1 - amount if name == "contrast" else 0).astype(np.float32)


def normalise(clips: Tensor) -> Tensor:
    """uint8 `[B, T, H, W, 3]` to normalised float32 `[T, B, 3, H, W]` in channels-last memory."""
    pixels = clips.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format)
    return pixels.mul_(1 / (255 * STD)).sub_(MEAN / STD).movedim(-1, 2)


def recolour(clips: Tensor, table: Tensor) -> Tensor:
    """As `normalise`, after taking each clip through its stages in `table` `[B, STAGES, 10]`."""
    r, g, b = (clips.transpose(0, 1).to(torch.float32) / 255).unbind(-1)
    for stage in table.float().permute(1, 2, 0)[..., None, None]:
        grey = GREY[0] * r + GREY[1] * g + GREY[2] * b
        # Summed in float64, so that how the sum is split over threads does not show.
        offset = stage[9] * grey.mean((2, 3), keepdim=True, dtype=torch.float64).float()
        r, g, b = ((m[0] * r + m[1] * g + m[2] * b + offset).clamp(0, 1) for m in stage[:9].split(3))
    return ((torch.stack([r, g, b], -1).contiguous() - MEAN) / STD).movedim(-1, 2)


def blur_(clips: Tensor, sigmas: list[float]) -> None:
    """Blur each clip of `[T, B, 3, H, W]` whose sigma is not 0, in place, out to three sigmas."""
    with torch.autocast(clips.device.type, enabled=False):
        for clip, sigma in zip(clips.unbind(1), sigmas, strict=True):
            if sigma:
                width = 2 * min(math.ceil(3 * sigma), clips.shape[-1] - 1) + 1
                clip.copy_(gaussian_blur(gaussian_blur(clip, [width, 1], sigma), [1, width], sigma))
