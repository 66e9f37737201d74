"""A model as the exporters take it: its networks, and what a program needs to know to feed it."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from prednext_lightning import __version__
from prednext_lightning.backbones.base import MEAN, STD

FORMAT_VERSION = 1


@dataclass
class Portable:
    """A backbone in evaluation mode, with its head and classes if it has any, and its clip settings."""

    backbone: Any
    head: Any
    classes: list[str]
    clip: dict[str, Any]
    medium: str  # "videos", "images" or "recordings"
    test_clips: int | None = None

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """`[C, H, W]` of what the backbone takes at a step."""
        channels = vars(self.backbone).get("in_channels", 2 if self.counts_events else 3)
        return channels, self.clip["size"], 1 if self.clip.get("columns") else self.clip["size"]

    @property
    def counts_events(self) -> bool:
        """Whether a frame holds counts, which are not normalised."""
        return self.medium == "recordings"

    def normalised(self, pixels: Tensor) -> Tensor:
        """Pixels or counts `[..., H, W, C]` as the backbone's frames `[..., C, H, W]`."""
        values = pixels if self.counts_events else pixels * (1 / (255 * STD)) - MEAN / STD
        return values.movedim(-1, -3)

    def description(self) -> dict[str, Any]:
        """Plain values for a file's metadata."""
        scoring = {"classes": self.classes, "test_clips": self.test_clips} if self.classes else {}
        versions = {"format_version": FORMAT_VERSION, "release": __version__}
        return versions | {"medium": self.medium, "clip": self.clip} | scoring

    def trial_pixels(self, steps: int, batch: int) -> Tensor:
        """Blotches that drift, `[steps, batch, H, W, C]`, on which an export is checked."""
        generator = torch.Generator().manual_seed(0)
        channels, height, width = self.frame_shape
        coarse = torch.rand(batch, channels, 2 + steps // 2, 8, 8, generator=generator)
        values = F.interpolate(coarse, (steps, height, width), mode="trilinear").permute(2, 0, 3, 4, 1)
        if self.counts_events:
            return torch.poisson(2 * values**4, generator)
        return (384 * values - 64 + 8 * torch.randn(values.shape, generator=generator)).clamp(0, 255).round()
