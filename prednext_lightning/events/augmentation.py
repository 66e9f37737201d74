"""The augmentation of events. It moves each event before it is counted, so nothing is interpolated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from prednext_lightning.errors import InputError

UNIFORMS = 11  # how many random numbers a view takes


class View(NamedTuple):
    """Where events land: `column = xx · x + xy · y + x0`, and so for the row. `salt` picks those that are dropped."""

    xx: float
    xy: float
    x0: float
    yx: float
    yy: float
    y0: float
    swaps_polarity: float = 0
    dropped: float = 0
    salt: float = 0


@dataclass(frozen=True)
class EventAugmentation:
    """How training views are made. One draw serves all frames of a view and its next clip.

    Args:
        crop_area: Least and greatest share of the sensor that a crop covers.
        flip: Probability of a left-right flip. Unset, it is 0.5 for CIFAR10-DVS and N-Caltech101, and otherwise 0,
            since left and right may differ in meaning.
        shift: The greatest shift along each axis, as a share of the frame.
        rotation: The greatest rotation, in degrees.
        polarity: Probability of swapping ON and OFF. It applies in pretraining only.
        drop: The greatest share of events that is dropped.
        stretch: Frames become up to this many times longer or shorter.
        independent_starts: Take each view from its own random time, not all from one.
        mixup: Mixup's alpha in fine-tuning, or 0 for none. With both, each batch gets either Mixup or CutMix.
        cutmix: CutMix's alpha in fine-tuning, or 0 for none.
    """

    crop_area: tuple[float, float] = (0.7, 1.0)
    flip: float | None = None
    shift: float = 0.1
    rotation: float = 15.0
    polarity: float = 0.2
    drop: float = 0.3
    stretch: float = 1.2
    independent_starts: bool = True
    mixup: float = 0.0
    cutmix: float = 0.0

    def __post_init__(self) -> None:
        limits = dict.fromkeys(("flip", "shift", "polarity", "drop"), (0, 1)) | {"rotation": (0, 180)}
        for name, (least, most) in (limits | {"stretch": (1, 100), "mixup": (0, 10), "cutmix": (0, 10)}).items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise InputError(f"augmentation.{name} must be from {least} to {most}, not {value}.")
        low, high = self.crop_area
        if not 0 < low <= high <= 1:
            raise InputError(
                f"augmentation.crop_area must be [low, high] with 0 < low <= high <= 1, not [{low}, {high}]."
            )

    def draw(self, plain: View, size: int, uniforms: Sequence[float], pretraining: bool) -> tuple[View, float]:
        """`plain` changed at random, and the factor on a frame's length. `uniforms` are from 0 to 1."""
        area, across, down, flip, right, lower, turn, swap, drop, salt, stretch = uniforms
        low, high = self.crop_area
        zoom, middle = 1 / math.sqrt(low + area * (high - low)), size / 2
        angle = math.radians(self.rotation * (2 * turn - 1))
        cos, sin, mirror = zoom * math.cos(angle), zoom * math.sin(angle), -1 if flip < (self.flip or 0) else 1

        def row(of_x: float, of_y: float, crop: float, shift: float) -> tuple[float, float, float]:
            moved = middle * (zoom - 1) * (2 * crop - 1) + size * self.shift * (2 * shift - 1)
            origin = of_x * (plain.x0 - middle) + of_y * (plain.y0 - middle) + middle + moved
            return of_x * plain.xx + of_y * plain.yx, of_x * plain.xy + of_y * plain.yy, origin

        swaps = plain.swaps_polarity != (pretraining and swap < self.polarity)
        rows = *row(mirror * cos, -sin, across, right), *row(mirror * sin, cos, down, lower)
        return View(*rows, swaps, drop * self.drop, salt), self.stretch ** (2 * stretch - 1)


@lru_cache(maxsize=64)
def plain_view(width: int, height: int, size: int, transposed: bool) -> View:
    """The whole sensor in the middle of a square frame, in its own proportions."""
    scale = size / max(width, height)
    if transposed:
        left, top = (size - scale * height) // 2, (size - scale * width) // 2
        return View(0, -scale, left + scale * height, -scale, 0, top + scale * width, 1)
    return View(scale, 0, max((size - scale * width) // 2, 0), 0, scale, max((size - scale * height) // 2, 0))
