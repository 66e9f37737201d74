"""Notice when pretraining maps every video to the same embedding."""

import math
import warnings
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

from prednext_lightning.callbacks.steps import is_logged_step
from prednext_lightning.distributed import gather
from prednext_lightning.metrics.similarity import unit


class CollapseWarning(UserWarning):
    """The embeddings no longer tell videos apart."""


class Collapse(Callback):
    """Log the spread and effective rank of a batch's embeddings, and warn when either has collapsed.

    Args:
        min_spread: Warn below this spread. It is 0 for identical directions and about 1 for random ones.
        min_rank: Warn below this effective rank, in a batch of eight videos or more.
    """

    def __init__(self, min_spread: float = 0.05, min_rank: float = 2.0) -> None:
        self.min_spread = min_spread
        self.min_rank = min_rank
        self._collapsed = False

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not (is_logged_step(trainer, batch_idx) and outputs and "projections" in outputs):
            return
        embeddings = gather(outputs["projections"].mean(dim=0))
        spread, rank = embedding_spread(embeddings), effective_rank(embeddings)
        pl_module.log_dict({"embedding_spread": spread, "effective_rank": rank})
        was_collapsed = self._collapsed
        self._collapsed = spread < self.min_spread or (rank < self.min_rank and len(embeddings) >= 8)
        if self._collapsed and not was_collapsed:
            rank_zero_only(warnings.warn)(
                f"The embeddings have collapsed at step {trainer.global_step}: spread {spread:.3f}, effective rank "
                f"{rank:.1f}. Try a lower --model.lr or a longer --model.warmup; with PredNext, keep cross_view on "
                "and alpha below 1. If a layer is silent, lower the neuron's v_threshold.",
                CollapseWarning,
            )


def embedding_spread(embeddings: Tensor) -> float:
    """The root-mean-square distance of the directions `[N, d]` from their mean."""
    return math.sqrt(unit(embeddings).var(dim=0, correction=0).sum())


def effective_rank(embeddings: Tensor) -> float:
    """The exponential of the entropy of the centred directions' singular values (Roy and Vetterli, 2007)."""
    directions = unit(embeddings).cpu().double()
    centred = directions - directions.mean(dim=0)
    singular = torch.linalg.eigvalsh(centred @ centred.T).clamp_min(0).sqrt()
    if singular.sum() < 1e-5:
        return 0.0
    return math.exp(torch.special.entr(singular / singular.sum()).sum())
