"""The hooks through which any objective, `Finetune` or a training loop of your own calls an auxiliary loss."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from prednext_lightning.specs import Recorded


class Encoding(NamedTuple):
    """One view at every time step."""

    features: Tensor  # [T, B, D], from the backbone
    projections: Tensor  # [T, B, d], from the projector. `Finetune` has none, so there they are the features.
    clips: Tensor | None = None  # [T, B, C, H, W], the normalised input
    maps: Sequence[Tensor] = ()  # each stage's mean over time, [B, C, H, W], if a loss has set `needs_maps`


class AuxiliaryLoss(Recorded):
    """A loss that joins a model's own. Subclasses write `on_loss`, and `setup` if they have heads.

    Attributes:
        next_clip_gap: None, or it asks the data for each view's next clip, this many frames after the view ends.
        needs_maps: Whether it asks a converted network for its stages' maps.
        terms: What the latest `on_loss` wants logged, by name.
    """

    def __init__(self) -> None:
        super().__init__()
        self.next_clip_gap: int | None = None
        self.needs_maps = False
        self.terms: dict[str, Tensor] = {}

    def setup(self, feature_dim: int, projection_dim: int) -> None:
        """Build the heads. It is called once, before the optimiser is made."""

    def on_fit_start(self, history: Sequence[Mapping[str, Any]]) -> None:
        """Fetch what only training needs. `history` is that of the model's checkpoint."""

    def on_loss(self, loss: Tensor, views: Sequence[Encoding], next_views: Sequence[Encoding] = ()) -> Tensor:
        """The new loss, from the loss so far, the views (one in `Finetune`) and any next clips that it asked for."""
        raise NotImplementedError
