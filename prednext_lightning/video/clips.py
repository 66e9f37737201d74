"""All that a loader's worker does to pixels: decode, crop and resize, in uint8."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from prednext_lightning.video.augmentation import Crop
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.reader import Backend, pictures

# Crops are resized this many bytes at a time: enough to hide the cost of a call, few enough to stay in the cache.
_CHUNK_BYTES = 1 << 19


def fill_clips(
    out: Tensor, path: str | Path, info: VideoInfo, indices: Indices, crops: Sequence[Crop], backend: Backend = "av"
) -> None:
    """Write the frames `indices` `[K, T]`, with one crop for each of the K clips, to uint8 `out` `[K, T, H, W, 3]`.

    The video is decoded once for all clips, and only one frame at a time is held at its full size.
    """
    frames = out.view(-1, *out.shape[2:]).numpy()
    resizers = {crop: _Resizer(crop, frames) for crop in crops}
    for places, picture in pictures(path, info, indices.ravel(), backend):
        for crop, resizer in resizers.items():
            if own := [place for place in places if crops[place // indices.shape[1]] == crop]:
                resizer.add(picture, own)
    for resizer in resizers.values():
        resizer.flush()


def resized(boxes: Tensor, height: int, width: int, flip: bool = False) -> Tensor:
    """Contiguous uint8 `[N, H, W, 3]`, which is what torch's vectorised resize needs, at another size."""
    # Left alone, torch takes the slow horizontal pass first, when there are still more rows to pass over.
    lowered = interpolate(boxes.permute(0, 3, 1, 2), (height, boxes.shape[2]), mode="bilinear", antialias=True)
    frames = interpolate(lowered, (height, width), mode="bilinear", antialias=True)
    return (frames.flip(3) if flip else frames).permute(0, 2, 3, 1)


class _Resizer:
    """Cuts one crop from pictures, and writes each, resized, to its places in `out`."""

    def __init__(self, crop: Crop, out: NDArray[np.uint8]) -> None:
        self.crop, self.out = crop, out
        capacity = min(len(out), 1 + _CHUNK_BYTES // (3 * crop.height * crop.width))
        self.boxes = np.empty((capacity, crop.height, crop.width, 3), np.uint8)
        self.places: list[list[int]] = []

    def add(self, picture: NDArray[np.uint8], places: list[int]) -> None:
        top, left, height, width, _ = self.crop
        self.boxes[len(self.places)] = picture[top : top + height, left : left + width]
        self.places.append(places)
        if len(self.places) == len(self.boxes):
            self.flush()

    def flush(self) -> None:
        if not self.places:
            return
        boxes = torch.from_numpy(self.boxes[: len(self.places)])
        frames = resized(boxes, self.out.shape[1], self.out.shape[2], self.crop.flip)
        for places, picture in zip(self.places, frames.numpy(), strict=True):
            for place in places:
                self.out[place] = picture
        self.places.clear()
