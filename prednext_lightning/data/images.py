"""The data module that every image data set builds on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.index.cache import index_files
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.loading.batches import image_as_clips, training_batch
from prednext_lightning.data.loading.image_augmentation import ImageAugmentation, centred
from prednext_lightning.data.loading.image_samples import EvaluationImages, ImageTable, TrainingImages
from prednext_lightning.data.media import IMAGES
from prednext_lightning.data.request import Recipe, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.video.sampling import ClipSettings

_RECIPE_AUGMENTATION = ImageAugmentation()


@dataclass
class ImageSettings:
    """How an image becomes a clip."""

    frames: int
    size: int
    columns: bool = False

    def __post_init__(self) -> None:
        ClipSettings(self.frames, 1, self.size)  # for its limits
        if self.columns:
            self.frames = self.size


class ImageDataModule(ClipDataModule[ImageTable]):
    """Turns a data set's images into batches of clips. A subclass only says which images it has.

    Args:
        root: The data set's folder.
        frames: The time steps T, at each of which the network sees the whole image. Like size and columns, it
            defaults to the checkpoint's value in evaluation, and otherwise to the backbone's or the data set's.
        size: Height and width of an image, in pixels.
        columns: Show one column at each time step, from left to right, so that T is the size.
        batch_size: Images in a batch, in total over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        augmentation: How training images are varied.
        skip_bad_files: Go on however many images are unreadable. Results count them.
    """

    medium = IMAGES
    recipe = Recipe(ImageSettings(4, 224), finetune_epochs=90, stem="imagenet", optimizer="sgd", label_smoothing=0.1)

    def __init__(
        self,
        root: str | Path,
        frames: int | None = None,
        size: int | None = None,
        columns: bool | None = None,
        batch_size: int = 128,
        num_workers: int | None = None,
        augmentation: ImageAugmentation = _RECIPE_AUGMENTATION,
        skip_bad_files: bool = False,
    ) -> None:
        self.frames, self.size, self.columns = frames, size, columns
        super().__init__(root, batch_size, num_workers, augmentation, skip_bad_files)

    def check_request(self) -> None:
        if self.request.views > 1 or self.request.test_frames is not None:
            raise InputError(f"{type(self).__name__} holds images. Pretraining and --model.frames need videos.")
        if self.frames not in (None, self.clip["frames"]):
            raise InputError(f"Column by column, T is the size, {self.clip['size']}. Leave out --data.frames.")

    def split_to_validate(self, catalogue: Catalogue) -> Split | None:
        """The test images where there are no others, since the paper reports their curve and its best point."""
        if catalogue.description.get("tested_on") == "all":
            return None
        splits = catalogue.splits
        if "val" in splits and catalogue.description.get("tested_on") != "val":
            return "val"
        return "test" if any(entry.label for entry in splits.get("test", [])) else None

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> ImageTable:
        return ImageTable(entries, index_files(self.root, (entry.path for entry in entries), IMAGES), labels)

    def training_samples(self) -> TrainingImages:
        table, size = self.table("train"), self.clip["size"]
        return TrainingImages(table, size, self.augmentation.for_one_image(size, not table.all_have_size(size)))

    def evaluation_samples(self, split: Split) -> EvaluationImages:
        return EvaluationImages(self.table(split), self.clip["size"], split=split)

    def finish_training_batch(self, loaded: dict[str, Any]) -> TrainBatch:
        batch = training_batch(loaded, 1, self.augmentation, len(self.classes))
        batch["views"] = [image_as_clips(view[0], self.clip) for view in batch["views"]]
        return batch

    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        return centred(self.table(split).image(index), size).movedim(0, -1).numpy()
