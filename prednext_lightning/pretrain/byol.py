"""BYOL (Grill et al., 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.neurons.joining import on_each
from prednext_lightning.pretrain.heads import MLP
from prednext_lightning.pretrain.losses import negative_cosine
from prednext_lightning.pretrain.momentum import MomentumObjective


class BYOL(MomentumObjective):
    """Predict a slowly moving encoder's projection of the other view.

    Args:
        momentum: The share of the target encoder that each optimiser step keeps.
        projection_dim: The output width of the projector and the predictor.
        hidden_dim: The projector's hidden width.
        hidden_layers: The projector's number of hidden layers.
        predictor_dim: The predictor's hidden width.
    """

    def __init__(
        self,
        *,
        momentum: float = 0.99,
        projection_dim: int = 2048,
        hidden_dim: int = 2048,
        hidden_layers: int = 1,
        predictor_dim: int = 512,
        **kwargs: Any,
    ) -> None:
        super().__init__([hidden_dim] * hidden_layers + [projection_dim], momentum, **kwargs)
        self.predictor = MLP([projection_dim, predictor_dim, projection_dim])

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        t1, t2 = self.targets(clips)
        return negative_cosine(torch.stack(on_each(self.predictor, [z1, z2], 0)), torch.stack([t2, t1]))
