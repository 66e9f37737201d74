"""The optimiser, its learning-rate schedule, and the moving average of a target network."""

import math
from dataclasses import asdict, dataclass
from typing import Any, override

import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.swa_utils import get_ema_multi_avg_fn

from prednext_lightning.errors import InputError


@dataclass(frozen=True)
class Optimisation:
    """A linear warm-up over the share `warmup` of the optimiser's steps, then a cosine to zero.

    With `sgd_momentum` the optimiser is SGD, and otherwise AdamW.
    """

    lr: float
    weight_decay: float
    warmup: float
    sgd_momentum: float | None = None

    def __post_init__(self) -> None:
        if not (self.lr >= 0 and self.weight_decay >= 0):
            raise InputError(f"lr and weight_decay cannot be negative: got {self.lr} and {self.weight_decay}.")
        if not 0 <= self.warmup < 1:
            raise InputError(f"warmup is a share of all steps, from 0 to below 1, not {self.warmup}.")
        if not 0 <= (self.sgd_momentum or 0) < 1:
            raise InputError(f"sgd_momentum must be from 0 to below 1, not {self.sgd_momentum}.")

    def as_plain(self) -> dict[str, float]:
        """The settings that apply."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def configure(self, model: nn.Module, total_steps: float, clips: bool = False) -> OptimizerLRSchedulerConfig:
        """What `configure_optimizers` returns. Biases, BatchNorm and time constants take no weight decay.

        `clips` says that the gradients will be clipped, which Lightning's mixed precision refuses a fused optimiser.
        """
        if not 0 <= total_steps < math.inf:
            raise InputError("The cosine schedule needs an end. Set --trainer.max_epochs or --trainer.max_steps.")
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups = [
            {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer: torch.optim.Optimizer
        if self.sgd_momentum is None:
            # On the CPU, `foreach` is only a loop, with a temporary tensor for each operation.
            fused = not clips and all(parameter.is_cpu for parameter in trained)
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
        return [rate] * own + [group["lr"] for group in self.optimizer.param_groups[own:]]

    @override
    def state_dict(self) -> dict[str, Any]:
        """Not the length, which a resumed run may raise."""
        return {name: value for name, value in super().state_dict().items() if name not in ("model", "total_steps")}


def move_average(average: nn.Module, online: nn.Module, keep: float) -> None:
    """`average ← keep · average + (1 - keep) · online`, for each parameter."""
    get_ema_multi_avg_fn(keep)(list(average.parameters()), list(online.parameters()), 0)


def warmup_cosine(step: int, total_steps: int, warmup: float) -> float:
    """The share of the peak learning rate that optimiser step `step`, counted from 0, takes."""
    warmup_steps = int(warmup * total_steps)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (1 + math.cos(math.pi * (step - warmup_steps) / max(1, total_steps - warmup_steps))) / 2
