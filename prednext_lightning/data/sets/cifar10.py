"""CIFAR-10 (Krizhevsky 2009), as torchvision reads its Python archive."""

from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from prednext_lightning.data.images import ImageDataModule, ImageSettings
from prednext_lightning.data.index.cache import Index
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split, digest
from prednext_lightning.data.listing.files import unpacking_advice
from prednext_lightning.data.loading.image_samples import ImageTable
from prednext_lightning.errors import InputError
from prednext_lightning.video.image_files import SHAPE

_SPLITS: tuple[Split, ...] = ("train", "test")


class CIFAR10(ImageDataModule):
    """CIFAR-10: 50,000 training and 10,000 test images of 32 px.

    Args:
        root: The folder cifar-10-batches-py, or the one that holds it.
        download: Fetch and unpack the 163 MB archive into root, unless it is there.
    """

    recipe = replace(ImageDataModule.recipe, clip=ImageSettings(frames=4, size=32), finetune_epochs=256, stem="cifar")
    layout = "the folder that holds cifar-10-batches-py, or pass --data.download true"

    def __init__(self, root: str | Path, download: bool = False, **options: Any) -> None:
        super().__init__(root, **options)
        if self.root.name == "cifar-10-batches-py":
            self.root = self.root.parent
        self.download = download
        self._pixels: dict[Split, NDArray[np.uint8]] = {}

    def catalogue(self) -> Catalogue:
        if self.download:
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root / ".download.lock"):  # Ranks and jobs may start together.
                self._read("test", download=True)
        return super().catalogue()

    def read_catalogue(self) -> Catalogue:
        splits = {}
        for split in _SPLITS:
            images = self._read(split)
            self._pixels[split] = images.data
            splits[split] = [Entry(f"{split}/{n}", images.classes[label]) for n, label in enumerate(images.targets)]
        return Catalogue(images.classes, splits)

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> ImageTable:
        return _ArrayTable(entries, self._pixels["train" if entries[0].path == "train/0" else "test"], labels)

    def _read(self, split: Split, download: bool = False) -> Any:
        from torchvision import datasets  # Late, since it is slow to load.

        try:
            return datasets.CIFAR10(self.root, train=split == "train", download=download)
        except (RuntimeError, OSError) as error:
            if download:
                raise InputError(f"Could not fetch {datasets.CIFAR10.url} ({error}). Put it in {self.root}.") from None
            raise InputError(
                f"{self.root} holds no whole CIFAR-10. Point --data.root at {self.layout}. For images in class "
                f"folders, use --data ImageFolder.{unpacking_advice(self.root)}"
            ) from None


class _ArrayTable(ImageTable):
    def __init__(self, entries: list[Entry], pixels: NDArray[np.uint8], labels: Mapping[str, int]) -> None:
        shape = SHAPE.pack(*pixels.shape[2:0:-1])
        found = {entry.path: (digest(each.tobytes()), shape) for entry, each in zip(entries, pixels, strict=True)}
        super().__init__(entries, Index(found, {}), labels)
        self.pixels = pixels

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index])
