"""From uint8 pixels to a network's float32 input. Autocast changes nothing here."""

import importlib
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.jit.choice import why_no_kernels
from prednext_lightning.jit.trust import require_agreement, why_untrusted
from prednext_lightning.video.augmentation import Augmentation
from prednext_lightning.video.colour.stages import GREY, MEAN, STD, stages


def normalise(pixels: Tensor) -> Tensor:
    """uint8 `[B, T, H, W, 3]` to normalised `[T, B, 3, H, W]` in channels-last memory."""
    values = pixels.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format)
    return values.mul_(1 / (255 * STD)).sub_(MEAN / STD).movedim(-1, 2)


def recolour(pixels: Tensor, tables: Tensor) -> Tensor:
    """Take V views of B videos through their `stages` and normalise them.

    Args:
        pixels: uint8 `[B, V, T, H, W, 3]`.
        tables: `[B, V, STAGES, 10]`.

    Returns:
        `[V, T, B, 3, H, W]` in channels-last memory.
    """
    videos, views, frames, *picture = pixels.shape
    out = pixels.new_empty((views, frames, videos, *picture), dtype=torch.float32)
    fault = why_no_kernels(pixels.device) or why_untrusted("video.colour.apply:colour", pixels.device, torch.float32)
    fill = reference if fault else _kernel(pixels.device)
    fill(out, pixels.contiguous(), tables.float().contiguous())
    return out.movedim(-1, 3)


def reference(out: Tensor, pixels: Tensor, tables: Tensor) -> None:
    """What the kernels do, in plain PyTorch, for other devices and for tests. `out` is `[V, T, B, H, W, 3]`."""
    r, g, b = (pixels.float() / 255).unbind(-1)
    for stage in tables.permute(2, 3, 0, 1)[..., None, None, None]:
        offset = stage[9] * (GREY[0] * r + GREY[1] * g + GREY[2] * b).mean((-2, -1), keepdim=True)
        r, g, b = ((row[0] * r + row[1] * g + row[2] * b + offset).clamp(0, 1) for row in stage[:9].split(3))
    out.copy_(((torch.stack([r, g, b], -1) - MEAN) / STD).movedim(0, 2))


def colour(device: torch.device, dtype: torch.dtype) -> None:
    """The kernel beside `reference`, for `jit.trust`."""
    rng = np.random.default_rng(0)
    tables = torch.from_numpy(np.array([stages(Augmentation(grey=0.4).draw_colour(rng)) for _ in range(6)]))
    batch = torch.from_numpy(rng.integers(256, size=(3, 2, 2, 27, 27, 3), dtype=np.uint8)), tables.unflatten(0, (3, 2))
    expected = torch.empty(2, 2, 3, 27, 27, 3, dtype=dtype)
    found = torch.full_like(expected, torch.nan, device=device)
    reference(expected, *batch)
    _kernel(device)(found, *(each.to(device) for each in batch))
    require_agreement({"pixels": found}, {"pixels": expected}, dtype)


def _kernel(device: torch.device) -> Callable[[Tensor, Tensor, Tensor], None]:
    return importlib.import_module(f"{__package__}.{device.type}").fill  # Triton may be absent


def blur_(clips: Tensor, sigmas: list[float]) -> None:
    """Blur each clip of `[T, B, 3, H, W]` whose sigma is not 0, in place, out to three sigmas."""
    from torchvision.transforms.v2.functional import gaussian_blur  # Late, since torchvision is slow to load.

    with torch.autocast(clips.device.type, enabled=False):
        for clip, sigma in zip(clips.unbind(1), sigmas, strict=True):
            if sigma:
                width = 2 * min(math.ceil(3 * sigma), clips.shape[-1] - 1) + 1
                clip.copy_(gaussian_blur(gaussian_blur(clip, [width, 1], sigma), [1, width], sigma))
