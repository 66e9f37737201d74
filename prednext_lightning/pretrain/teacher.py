"""A pretrained timm model, fed with our frames."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.backbones.base import MEAN, STD
from prednext_lightning.errors import InputError


class Teacher(nn.Module):
    """Maps normalised frames `[N, 3, H, W]` to pooled features `[N, D]`. It is frozen."""

    model: Any
    mean: Tensor
    std: Tensor

    def __init__(self, name: str) -> None:
        import timm

        super().__init__()
        name = name.removeprefix("timm/")
        try:
            with torch.random.fork_rng(devices=[]):
                is_transformer = timm.models.is_model_in_modules(name, ("vision_transformer", "deit", "eva"))
                options: dict[str, Any] = {"dynamic_img_size": True} if is_transformer else {}
                self.model = timm.create_model(name, pretrained=True, num_classes=0, **options)
        except Exception as error:  # timm and the hub's client raise errors of many kinds.
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"The teacher {name} is no timm model, or its weights could not be fetched: {reason}"
            ) from error
        settings = self.model.pretrained_cfg
        self._multiple = self.model.patch_embed.patch_size[0] if is_transformer else 1
        self._only_size = (
            settings["input_size"][-1] if settings.get("fixed_input_size") and not is_transformer else None
        )
        self.out_features = self.model.head_hidden_size
        for key in "mean", "std":
            self.register_buffer(key, torch.tensor(settings[key])[:, None, None])
        self.eval().requires_grad_(False)

    def forward(self, frames: Tensor, size: int | None = None) -> Tensor:
        """The features at `size` pixels, or at the nearest size that the model takes."""
        if frames.shape[1] != len(self.mean):
            raise InputError(f"The teacher takes frames of {len(self.mean)} channels, not {frames.shape[1]}.")
        side = self._only_size or max(1, round((size or frames.shape[-1]) / self._multiple)) * self._multiple
        if frames.shape[-2:] != (side, side):
            frames = F.interpolate(frames, side, mode="bilinear", antialias=True)
        return self.model((frames * STD + MEAN - self.mean) / self.std)
