"""All that a loader's worker does to pixels: decode, crop and resize, in uint8."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from prednext_lightning.video.augmentation import Crop
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.reader import Backend, pictures


def read_clips(
    path: str | Path, info: VideoInfo, indices: Indices, crops: Sequence[Crop], size: int, backend: Backend = "av"
) -> Tensor:
    """The frames `indices` `[K, T]`, with one crop for each of the K clips, as uint8 `[K, T, size, size, 3]`.

    The video is decoded once for all clips, and only one frame at a time is held at its full size.
    """
    clips = np.empty((*indices.shape, size, size, 3), np.uint8)
    for places, picture in pictures(path, info, indices.ravel(), backend):
        resized: dict[Crop, np.ndarray] = {}
        for place in places:
            clip, step = divmod(place, indices.shape[1])
            crop = crops[clip]
            if crop not in resized:
                resized[crop] = _resize(picture, crop, size)
            clips[clip, step] = resized[crop]
    frames = torch.from_numpy(clips)
    for view, crop in zip(frames, crops, strict=True):
        if crop.flip:
            view.copy_(view.permute(0, 3, 1, 2).flip(3).permute(0, 2, 3, 1))
    return frames


def _resize(picture: np.ndarray, crop: Crop, size: int) -> np.ndarray:
    box = picture[None, crop.top : crop.top + crop.height, crop.left : crop.left + crop.width]
    # torch's vectorised resize needs uint8 in dense channels-last memory.
    dense = torch.from_numpy(np.ascontiguousarray(box).transpose(0, 3, 1, 2))
    return interpolate(dense, (size, size), mode="bilinear", antialias=True).numpy()[0].transpose(1, 2, 0)
