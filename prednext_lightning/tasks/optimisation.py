"""The optimiser, its learning-rate schedule, and the moving average of a target network."""

import math
from dataclasses import asdict, dataclass
from typing import Any, override

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.swa_utils import get_ema_multi_avg_fn

from prednext_lightning.backbones.two_stream import TwoStream
from prednext_lightning.errors import InputError
from prednext_lightning.specs import unwrapped

_SHARES = ("layer_decay", "backbone_lr_share")


@dataclass(frozen=True)
class Optimisation:
    """A linear warm-up over the share `warmup` of the optimiser's steps, then a cosine to zero.

    With `sgd_momentum` the optimiser is SGD, and otherwise AdamW.
    """

    lr: float
    weight_decay: float
    warmup: float
    sgd_momentum: float | None = None
    layer_decay: float = 1.0
    backbone_lr_share: float = 1.0

    def __post_init__(self) -> None:
        if not (self.lr >= 0 and self.weight_decay >= 0):
            raise InputError(f"lr and weight_decay cannot be negative: got {self.lr} and {self.weight_decay}.")
        if not 0 <= self.warmup < 1:
            raise InputError(f"warmup is a share of all steps, from 0 to below 1, not {self.warmup}.")
        if not 0 <= (self.sgd_momentum or 0) < 1:
            raise InputError(f"sgd_momentum must be from 0 to below 1, not {self.sgd_momentum}.")
        for name in _SHARES:
            if not 0 < vars(self)[name] <= 1:
                raise InputError(f"{name} must be above 0 and at most 1, not {vars(self)[name]}.")

    def as_plain(self) -> dict[str, float]:
        """The settings that apply."""
        return {name: value for name, value in asdict(self).items() if value != (1 if name in _SHARES else None)}

    def configure(self, model: Any, total_steps: float, clips: bool = False) -> OptimizerLRSchedulerConfig:
        """What `configure_optimizers` returns. Biases, BatchNorm and time constants take no weight decay.

        `clips` says that the gradients will be clipped, which Lightning's mixed precision refuses a fused optimiser.
        """
        if not 0 <= total_steps < math.inf:
            raise InputError("The cosine schedule needs an end. Set --trainer.max_epochs or --trainer.max_steps.")
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        depths = layer_depths(model.backbone) if self.layer_decay * self.backbone_lr_share < 1 else {}
        groups = [
            {
                "params": [each for each in trained if depths.get(each, 0) == depth and (each.ndim > 1) == decays],
                "weight_decay": self.weight_decay * decays,
                "lr_share": self.backbone_lr_share * self.layer_decay**depth if depth else 1.0,
            }
            for depth in sorted({0, *depths.values()})
            for decays in (True, False)
        ]
        optimizer: torch.optim.Optimizer
        if self.sgd_momentum is None:
            fused = not clips and all(parameter.is_cpu or parameter.is_cuda for parameter in trained)
            optimizer = torch.optim.AdamW(
                groups, self.lr, weight_decay=self.weight_decay, foreach=not fused, fused=fused
            )
        else:
            optimizer = torch.optim.SGD(
                groups, self.lr, self.sgd_momentum, weight_decay=self.weight_decay, foreach=True
            )
        scheduler = _Schedule(optimizer, model, int(total_steps), self.warmup)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


class _Schedule(LRScheduler):
    """It reads the model's `lr` at each step, and leaves alone the groups that a callback adds."""

    def __init__(self, optimizer: torch.optim.Optimizer, model: Any, total_steps: int, warmup: float) -> None:
        self.model, self.total_steps, self.warmup = model, total_steps, warmup
        super().__init__(optimizer)

    @override
    def get_lr(self) -> list[Any]:
        rate, own = self.model.lr * warmup_cosine(self.last_epoch, self.total_steps, self.warmup), len(self.base_lrs)
        groups = self.optimizer.param_groups
        return [rate * group.get("lr_share", 1) for group in groups[:own]] + [group["lr"] for group in groups[own:]]

    @override
    def state_dict(self) -> dict[str, Any]:
        """Not the length, which a resumed run may raise."""
        return {name: value for name, value in super().state_dict().items() if name not in ("model", "total_steps")}


def layer_depths(backbone: nn.Module) -> dict[nn.Parameter, int]:
    """How many layers lie between each parameter and the head. A layer is a submodule, or an item of a list of them."""
    if isinstance(backbone := unwrapped(backbone), TwoStream):
        return layer_depths(backbone.appearance) | layer_depths(backbone.motion)
    layers: list[list[nn.Parameter]] = []
    for child in backbone.children():
        for part in child if isinstance(child, nn.ModuleList | nn.Sequential) else [child]:
            parameters = list(part.parameters())
            if any(each.ndim > 1 for each in parameters) or not layers:
                layers.append([])
            layers[-1] += parameters  # A BatchNorm or a neuron goes with the layer before it.
    return {each: len(layers) - place for place, layer in enumerate(layers) for each in layer}


def move_average(average: nn.Module, online: nn.Module, keep: float) -> None:
    """`average ← keep · average + (1 - keep) · online`, for each parameter."""
    get_ema_multi_avg_fn(keep)(list(average.parameters()), list(online.parameters()), 0)


def warmup_cosine(step: int, total_steps: int, warmup: float) -> float:
    """The share of the peak learning rate that optimiser step `step`, counted from 0, takes."""
    warmup_steps = int(warmup * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (1 + math.cos(math.pi * (step - warmup_steps) / max(1, total_steps - warmup_steps))) / 2
