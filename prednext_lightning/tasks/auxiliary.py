"""The hooks through which any objective, or a training loop of your own, calls an auxiliary loss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from prednext_lightning.specs import Recorded


class Encoding(NamedTuple):
    """One view at every time step."""

    features: Tensor  # [T, B, D], from the backbone
    projections: Tensor  # [T, B, d], from the projector


class AuxiliaryLoss(Recorded):
    """A loss that joins any objective's own. Subclasses write `on_loss`, and `setup` if they have heads.

    Attributes:
        next_clip_gap: None, or it asks the data for each view's next clip, this many frames after the view ends.
        terms: What the latest `on_loss` wants logged, by name.
    """

    def __init__(self) -> None:
        super().__init__()
        self.next_clip_gap: int | None = None
        self.terms: dict[str, Tensor] = {}

    def setup(self, feature_dim: int, projection_dim: int) -> None:
        """Build the heads. It is called once, before the optimiser is made."""

    def on_loss(self, loss: Tensor, views: Sequence[Encoding], next_views: Sequence[Encoding] = ()) -> Tensor:
        """The new loss, from the loss so far, both views and, if it asked for them, their next clips."""
        raise NotImplementedError


@contextmanager
def frozen_statistics(module: nn.Module) -> Iterator[None]:
    """Within it, BatchNorm layers in training still use each batch's statistics, but leave their running ones."""
    layers = [layer for layer in module.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]
    for layer in layers:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.track_running_stats = True
