"""A split's images, and how workers load them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from prednext_lightning.data.index.table import Table
from prednext_lightning.data.loading.image_augmentation import centred
from prednext_lightning.data.loading.mixing import seeded
from prednext_lightning.data.loading.samples import EvaluationSamples, TrainingSamples
from prednext_lightning.data.media import IMAGES
from prednext_lightning.video.image_files import SHAPE, read_image


class ImageTable(Table):
    """A split's images."""

    medium = IMAGES

    def image(self, index: int) -> Image.Image:
        """One image, upright and in RGB."""
        return read_image(self.path(index))

    def all_have_size(self, size: int) -> bool:
        """Whether every image is a square of this side."""
        return self._infos.data.tobytes() == SHAPE.pack(size, size) * (len(self._infos.bounds) - 1)


@dataclass(frozen=True)
class TrainingImages(TrainingSamples):
    """Augmented images, each a clip of one frame."""

    table: ImageTable
    size: int
    augment: Callable[[Image.Image], Tensor]

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, 1, self.size

    def draw(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"mixing_seed": int(rng.integers(2**63))}

    def fill(self, pixels: Tensor, index: int, rng: np.random.Generator) -> None:
        with seeded(int(rng.integers(2**63))):
            pixels.copy_(self.augment(self.table.image(index)).movedim(0, -1))


@dataclass(frozen=True)
class EvaluationImages(EvaluationSamples):
    """Centred images, each a clip of one frame."""

    table: ImageTable
    size: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, 1, self.size

    def fill(self, pixels: Tensor, index: int) -> None:
        pixels.copy_(centred(self.table.image(index), self.size).movedim(0, -1))
