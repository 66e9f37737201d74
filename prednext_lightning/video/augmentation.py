"""The augmentation's settings, and the random draws that they stand for. One draw serves all frames of a view."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prednext_lightning.errors import InputError

_CROP_ATTEMPTS = 10


class Crop(NamedTuple):
    """A box in an upright frame, and whether to flip it left to right."""

    top: int
    left: int
    height: int
    width: int
    flip: bool = False


class Colour(NamedTuple):
    """The colour changes of one view. The defaults change nothing."""

    jitter: tuple[tuple[str, float], ...] = ()  # operations and their amounts, in the order they apply
    grey: bool = False
    blur_sigma: float = 0.0


@dataclass(frozen=True)
class Augmentation:
    """How training views are made. Fine-tuning leaves out jitter, grey and blur, and only fine-tuning mixes.

    Args:
        crop_area: Least and greatest share of the frame that a crop covers.
        crop_ratio: Least and greatest width over height of a crop.
        flip: Probability of a left-right flip. Set it to 0 where left and right differ in meaning.
        jitter: Probability of changing brightness, contrast, saturation and hue, in a random order.
        brightness: The brightness factor is drawn within this much of 1.
        contrast: The contrast factor is drawn within this much of 1.
        saturation: The saturation factor is drawn within this much of 1.
        hue: Hue turns by up to this share of a full circle, at most 0.5.
        grey: Probability of making a view grey.
        blur: Probability of a Gaussian blur.
        blur_sigma: Least and greatest standard deviation of the blur, in pixels of the resized view.
        independent_starts: Take each view from its own random time, not all from one clip.
        rand_augment: The magnitude of RandAugment's two operations, up to 30. 0 is none.
        mixup: Mixup's alpha, or 0 for none. With both, each batch gets either Mixup or CutMix.
        cutmix: CutMix's alpha, or 0 for none.
    """

    crop_area: tuple[float, float] = (0.2, 0.766)
    crop_ratio: tuple[float, float] = (0.75, 1.3333)
    flip: float = 0.5
    jitter: float = 0.8
    brightness: float = 0.6
    contrast: float = 0.6
    saturation: float = 0.6
    hue: float = 0.1
    grey: float = 0.2
    blur: float = 0.0
    blur_sigma: tuple[float, float] = (0.1, 2.0)
    independent_starts: bool = False
    rand_augment: int = 0
    mixup: float = 0.0
    cutmix: float = 0.0

    def __post_init__(self) -> None:
        limits = dict.fromkeys(("flip", "jitter", "grey", "blur"), 1.0)
        limits |= dict.fromkeys(("brightness", "contrast", "saturation", "mixup", "cutmix"), 10)
        for name, limit in (limits | {"hue": 0.5, "rand_augment": 30}).items():
            if not 0 <= getattr(self, name) <= limit:
                raise InputError(f"augmentation.{name} must be from 0 to {limit:g}, not {getattr(self, name)}.")
        for name, limit in (("crop_area", 1), ("crop_ratio", 100), ("blur_sigma", 100)):
            low, high = getattr(self, name)
            if not 0 < low <= high <= limit:
                raise InputError(
                    f"augmentation.{name} must be [low, high] with 0 < low <= high <= {limit}, not [{low}, {high}]."
                )

    def draw_crop(self, height: int, width: int, rng: np.random.Generator) -> Crop:
        """A crop and a flip, distributed as by torchvision's `RandomResizedCrop`."""
        flip = bool(rng.random() < self.flip)
        for _ in range(_CROP_ATTEMPTS):
            area = height * width * rng.uniform(*self.crop_area)
            ratio = math.exp(rng.uniform(*np.log(self.crop_ratio)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = rng.integers([height - rows + 1, width - columns + 1]).tolist()
                return Crop(top, left, rows, columns, flip)
        ratio = min(max(width / height, self.crop_ratio[0]), self.crop_ratio[1])
        return centre_crop(height, width, ratio)._replace(flip=flip)

    def draw_colour(self, rng: np.random.Generator) -> Colour:
        """Jitter, grey and blur. The stream of draws does not depend on which of them are chosen."""
        amounts = [
            (name, rng.uniform(max(0, 1 - getattr(self, name)), 1 + getattr(self, name)))
            for name in ("brightness", "contrast", "saturation")
        ]
        amounts.append(("hue", rng.uniform(-self.hue, self.hue)))
        shuffled = tuple(amounts[place] for place in rng.permutation(len(amounts)))
        sigma = rng.uniform(*self.blur_sigma)
        jitter, grey, blur = (rng.random(3) < [self.jitter, self.grey, self.blur]).tolist()
        return Colour(shuffled if jitter else (), grey, sigma if blur else 0.0)


def centre_crop(height: int, width: int, ratio: float = 1.0) -> Crop:
    """The largest central box whose width over height is `ratio`."""
    rows, columns = max(1, min(height, round(width / ratio))), max(1, min(width, round(height * ratio)))
    return Crop((height - rows) // 2, (width - columns) // 2, rows, columns)
