"""SimSiam (Chen and He, 2021)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.neurons.joining import on_each
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.pretrain.heads import MLP
from prednext_lightning.pretrain.losses import negative_cosine


class SimSiam(Objective):
    """Predict each view's projection from the other's, with no gradient through the target.

    Args:
        projection_dim: The output width of the projector and the predictor.
        hidden_dim: The projector's hidden width.
        hidden_layers: The projector's number of hidden layers.
        normalise_projection: End the projector with a BatchNorm.
        predictor_dim: The predictor's hidden width.
    """

    def __init__(
        self,
        *,
        projection_dim: int = 2048,
        hidden_dim: int = 2048,
        hidden_layers: int = 2,
        normalise_projection: bool = True,
        predictor_dim: int = 512,
        **kwargs: Any,
    ) -> None:
        super().__init__([hidden_dim] * hidden_layers + [projection_dim], normalise_projection, **kwargs)
        self.predictor = MLP([projection_dim, predictor_dim, projection_dim])

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        return negative_cosine(torch.stack(on_each(self.predictor, [z1, z2], 0)), torch.stack([z2, z1]))
