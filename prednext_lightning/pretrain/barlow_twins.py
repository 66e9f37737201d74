"""Barlow Twins (Zbontar et al., 2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.distributed import gather
from prednext_lightning.errors import InputError
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.pretrain.losses import redundancy


class BarlowTwins(Objective):
    """Pull the two views' cross-correlation, over the batch of all ranks, toward the identity.

    Args:
        off_diagonal_weight: λ, the weight of the correlations between different units.
        scale: Multiplies the loss, to bring it near the size of an auxiliary loss.
        projection_dim: The projector's output width.
        hidden_dim: The projector's hidden width.
        hidden_layers: The projector's number of hidden layers.
    """

    def __init__(
        self,
        *,
        off_diagonal_weight: float = 0.0051,
        scale: float = 0.024,
        projection_dim: int = 1024,
        hidden_dim: int = 2048,
        hidden_layers: int = 2,
        **kwargs: Any,
    ) -> None:
        if not (off_diagonal_weight >= 0 and scale > 0):
            raise InputError(f"Need off_diagonal_weight >= 0 and scale > 0: got {off_diagonal_weight} and {scale}.")
        super().__init__([hidden_dim] * hidden_layers + [projection_dim], **kwargs)
        self.off_diagonal_weight = off_diagonal_weight
        self.scale = scale

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        z1, z2 = gather(torch.stack([z1, z2], dim=1)).unbind(dim=1)
        return self.scale * redundancy(z1, z2, self.off_diagonal_weight)
