"""MoCo (He et al., 2020)."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor

from prednext_lightning.data.request import DataDescription
from prednext_lightning.distributed import gather
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import unit
from prednext_lightning.pretrain.losses import info_nce
from prednext_lightning.pretrain.momentum import MomentumObjective


class MoCo(MomentumObjective):
    """Tell a slowly moving encoder's key of the other view from a queue of earlier keys.

    Args:
        temperature: Divides the cosines.
        momentum: The share of the key encoder that each optimiser step keeps.
        queue_size: How many of the newest keys, of both views and all ranks, serve as negatives. It is never
            more than there are training videos, or a video would often be told from its own earlier keys.
        projection_dim: The projector's output width.
        hidden_dim: The projector's hidden width.
        hidden_layers: The projector's number of hidden layers.
    """

    queue: Tensor

    def __init__(
        self,
        *,
        temperature: float = 0.5,
        momentum: float = 0.99,
        queue_size: int = 4096,
        projection_dim: int = 256,
        hidden_dim: int = 2048,
        hidden_layers: int = 1,
        **kwargs: Any,
    ) -> None:
        if not (temperature > 0 and queue_size > 0):
            raise InputError(f"temperature and queue_size must be above 0: got {temperature} and {queue_size}.")
        super().__init__([hidden_dim] * hidden_layers + [projection_dim], momentum, **kwargs)
        self.temperature = temperature
        self.register_buffer("queue", unit(torch.randn(queue_size, projection_dim)))
        self.negatives = queue_size

    @override
    def prepare_for(self, data: DataDescription) -> None:
        super().prepare_for(data)
        self.negatives = min(len(self.queue), data.videos or len(self.queue))

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        (k1, k2), negatives = self.targets(clips), self.queue[-self.negatives :].clone()  # backward needs them
        loss = (info_nce(z1, k2, negatives, self.temperature) + info_nce(z2, k1, negatives, self.temperature)) / 2
        if self.training:
            # Video by video, so that the order is the same on any number of ranks.
            self.enqueue(torch.stack([k1, k2], dim=1).flatten(0, 1))
        return loss

    def enqueue(self, keys: Tensor) -> None:
        """Append every rank's keys `[N, d]` to the queue, which runs from oldest to newest."""
        self.queue.copy_(torch.cat([self.queue, unit(gather(keys))])[-len(self.queue) :])
