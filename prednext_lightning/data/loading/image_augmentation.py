"""How training images are varied. torchvision does it all, and is imported late since it is slow to load."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.video.colour.stages import MEAN

_CENTRE_SHARE = 224 / 256


@dataclass(frozen=True)
class ImageAugmentation:
    """The recipe of the Parallel Spiking Neuron (Fang et al. 2023), with ImageNet's usual crop.

    Attributes:
        crop_area: The least and the most of an image that a random crop keeps. If all training images have the
            clip's size already, as CIFAR-10's do, none is cropped.
        flip: The chance of a mirror image.
        trivial_augment: Whether each image gets one random operation of TrivialAugmentWide.
        erase: The chance that a random rectangle turns grey.
        mixup: Mixup's alpha, or 0 for none. Each batch gets either Mixup or CutMix.
        cutmix: CutMix's alpha, or 0 for none.
    """

    crop_area: tuple[float, float] = (0.08, 1.0)
    flip: float = 0.5
    trivial_augment: bool = True
    erase: float = 0.1
    mixup: float = 0.2
    cutmix: float = 1.0

    def __post_init__(self) -> None:
        checks = {
            "crop_area": (0 < self.crop_area[0] <= self.crop_area[1] <= 1, "two rising shares, above 0 and up to 1"),
            **{name: (0 <= getattr(self, name) <= 1, "a chance from 0 to 1") for name in ("flip", "erase")},
            **{name: (getattr(self, name) >= 0, "0 or more") for name in ("mixup", "cutmix")},
        }
        for name, (is_valid, wanted) in checks.items():
            if not is_valid:
                raise InputError(f"--data.augmentation.{name} must be {wanted}, not {getattr(self, name)}.")

    def for_one_image(self, size: int, crops: bool) -> Callable[[Image.Image], Tensor]:
        """From an image to uint8 `[3, size, size]`."""
        from torchvision.transforms import InterpolationMode, v2

        crop = [v2.RandomResizedCrop(size, self.crop_area)] if crops else []
        trivial = [v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR)] if self.trivial_augment else []
        erase = v2.RandomErasing(self.erase, value=round(255 * MEAN))
        return v2.Compose([*crop, v2.RandomHorizontalFlip(self.flip), *trivial, v2.PILToTensor(), erase])


def centred(image: Image.Image, size: int) -> Tensor:
    """An evaluation image as uint8 `[3, size, size]`. One of another size loses a border, as is usual on ImageNet."""
    from torchvision.transforms import v2

    if image.size != (size, size):
        image = v2.functional.center_crop(v2.functional.resize(image, [round(size / _CENTRE_SHARE)]), [size])
    return v2.functional.pil_to_tensor(image)
