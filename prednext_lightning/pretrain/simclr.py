"""SimCLR (Chen et al., 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.distributed import gather
from prednext_lightning.errors import InputError
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.pretrain.losses import nt_xent


class SimCLR(Objective):
    """Tell each clip's other view from all the other clips of the batch, on every rank.

    Args:
        temperature: Divides the cosines.
        projection_dim: The projector's output width.
        hidden_dim: The projector's hidden width.
        hidden_layers: The projector's number of hidden layers.
    """

    def __init__(
        self,
        *,
        temperature: float = 0.5,
        projection_dim: int = 256,
        hidden_dim: int = 2048,
        hidden_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        if not temperature > 0:
            raise InputError(f"temperature must be above 0, not {temperature}.")
        super().__init__([hidden_dim] * hidden_layers + [projection_dim], **kwargs)
        self.temperature = temperature

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        z1, z2 = gather(torch.stack([z1, z2], dim=1)).unbind(dim=1)
        return nt_xent(z1, z2, self.temperature)
