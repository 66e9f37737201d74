"""The hooks through which any objective, `Finetune` or a training loop of your own calls an auxiliary loss."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from prednext_lightning.specs import Recorded


class Encoding(NamedTuple):
    """One view at every time step."""

    features: Tensor  # [T, B, D], from the backbone
    projections: Tensor  # [T, B, d], from the projector. `Finetune` has none, so there they are the features.
    clips: Tensor | None = None  # [T, B, C, H, W], the normalised input


class AuxiliaryLoss(Recorded):
    """A loss that joins a model's own. Subclasses write `on_loss`, and `setup` if they have heads.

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
        """The new loss, from the loss so far, the views (one in `Finetune`) and any next clips that it asked for."""
        raise NotImplementedError
