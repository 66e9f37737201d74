"""From a loader's batch of whole numbers, once it is on the device, to what a model receives."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.data.loading.mixing import mix
from prednext_lightning.data.media import EVENTS, IMAGES
from prednext_lightning.data.request import EvalBatch, TrainBatch
from prednext_lightning.formats.checkpoints import medium_of
from prednext_lightning.video.colour import blur_, normalise, recolour

_READ_BY_THE_HOST = ("loaded", "blur", "mixing_seed")
_upload_stream = cache(torch.cuda.Stream)


def upload(loaded: dict[str, Any], device: torch.device) -> dict[str, Any]:
    """Copy a loader's batch to a GPU, on a stream that does not wait for the work that is queued there."""
    tensors = {key: each for key, each in loaded.items() if isinstance(each, Tensor) and key not in _READ_BY_THE_HOST}
    with torch.cuda.stream(copying := _upload_stream(device)):
        tensors = {key: each.to(device, non_blocking=True) for key, each in tensors.items()}
    (computing := torch.cuda.current_stream(device)).wait_stream(copying)
    for each in tensors.values():
        each.record_stream(computing)
    return loaded | tensors


def as_counts(cells: Tensor) -> Tensor:
    """Events `[B, T, H, W, 2]` as float `[T, B, 2, H, W]`. They are not normalised, so silence stays 0."""
    return cells.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format).movedim(-1, 2)


def image_as_clips(images: Tensor, clip: Mapping[str, Any]) -> Tensor:
    """`[..., 3, H, W]` to `[T, ..., 3, H, W]` with no copy, or to the columns `[W, ..., 3, H, 1]`."""
    return images.movedim(-1, 0).unsqueeze(-1) if clip["columns"] else images.expand(clip["frames"], *images.shape)


def training_batch(
    loaded: dict[str, Any],
    frames: int,
    augmentation: Any,
    classes: int,
    as_input: Callable[[Tensor], Tensor] = normalise,
) -> TrainBatch:
    """Colour, blur, normalise and mix each view together with its next clip, then cut them apart."""
    if "colour" in loaded:
        windows = list(recolour(loaded["pixels"], loaded["colour"]))
    else:
        windows = [as_input(pixels) for pixels in loaded["pixels"].unbind(1)]
    if "blur" in loaded:
        for window, sigmas in zip(windows, loaded["blur"].T.tolist(), strict=True):
            blur_(window, sigmas)
    labels = loaded["labels"]
    if "mixing_seed" in loaded:
        settings = classes, augmentation.mixup, augmentation.cutmix, int(loaded["mixing_seed"][0])
        windows[0], labels = mix(windows[0], labels, *settings)
    return cut_views(windows, frames, labels)


def cut_views(windows: list[Tensor], frames: int, labels: Tensor) -> TrainBatch:
    """Each window's first `frames` are a view, and any others its next clip."""
    batch = TrainBatch(views=[window[:frames] for window in windows], labels=labels)
    if len(windows[0]) > frames:
        batch["next_views"] = [window[frames:] for window in windows]
    return batch


def evaluation_batch(loaded: dict[str, Any], clip: Mapping[str, Any]) -> EvalBatch:
    """Each file's clips, as a network takes the medium that the `clip` settings are for."""
    pixels, medium = loaded["pixels"], medium_of(clip)
    as_input = as_counts if medium == EVENTS.plural else normalise
    clips = as_input(pixels.flatten(0, 1)).unflatten(1, pixels.shape[:2])
    return scored_batch(image_as_clips(clips[0], clip) if medium == IMAGES.plural else clips, loaded)


def scored_batch(clips: Tensor, loaded: dict[str, Any]) -> EvalBatch:
    """`clips`, with what the loader says of their videos."""
    return EvalBatch(clips=clips, labels=loaded["labels"], index=loaded["index"], scored=loaded["scored"])
