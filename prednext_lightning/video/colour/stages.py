"""A view's colour changes as a table of numbers.

Brightness, contrast, saturation, hue and grey are each a stage `x <- clamp(M x + c * mean grey of the frame, 0, 1)`
on RGB pixels. So clips that drew different operations in different orders still run as one batch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.backbones.base import MEAN as MEAN
from prednext_lightning.backbones.base import STD as STD
from prednext_lightning.video.augmentation import Colour

GREY = (0.2989, 0.587, 0.114)  # torchvision's weights
STAGES = 5

_SAME = np.eye(3)
_TO_GREY = np.tile(GREY, (3, 1))
_ONTO_GREY_AXIS = np.full((3, 3), 1 / 3)
_ACROSS_GREY_AXIS = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


def stages(colour: Colour) -> NDArray[np.float32]:
    """`[STAGES, 10]`: for each stage the rows of M, then c. Only contrast has a c, so at most one stage does."""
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
