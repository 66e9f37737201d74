"""The PredNext paper's control: consistency over time enforced directly, with no prediction."""

from collections.abc import Sequence

import torch
from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import consistency_error
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding


class ForcedConsistency(AuxiliaryLoss):
    """`L = L_ssl + β E`, with `E` the mean of `1 - cos(f[t], f[s])` over both views' pairs of time steps.

    Args:
        beta: β. The paper tries 0.1, 0.5 and 0.8.
    """

    def __init__(self, beta: float = 0.5) -> None:
        super().__init__()
        if not beta >= 0:
            raise InputError(f"ForcedConsistency's beta cannot be negative: got {beta}.")
        self.beta = beta

    def on_loss(self, loss: Tensor, views: Sequence[Encoding], next_views: Sequence[Encoding] = ()) -> Tensor:
        error = torch.stack([consistency_error(view.features) for view in views]).mean()
        self.terms = {"consistency_loss": error.detach()}
        return loss + self.beta * error
