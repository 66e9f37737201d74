"""PredNext: each view predicts the other's future (Dong et al., arXiv 2509.24844)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.neurons.joining import on_each
from prednext_lightning.pretrain.heads import MLP
from prednext_lightning.pretrain.losses import negative_cosine
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding


class PredNext(AuxiliaryLoss):
    """Predict the other view's next time step and next clip.

    With `z_i[t]` the projection of view `i` at step `t`, `z̄_i` its mean over time and `z*_i` that of its next clip::

        Q_ij = -mean_t cos(P_T(z_i[t]), z_j[t + m])
        M_ij = -cos(P_C(z̄_i), z*_j)
        L    = (1 - α) L_ssl + α mean(Q_12, Q_21, M_12, M_21)

    The targets carry no gradient.

    Args:
        alpha: α, the weight of prediction, from 0 to 1.
        step: Predict a later time step.
        clip: Predict the next clip.
        cross_view: Predict the other view. If false, each view predicts its own future.
        steps_ahead: m, how many time steps ahead to predict.
        hidden_dim: The hidden width of both heads.
        gap: Frames to skip between a clip and its next clip.
    """

    def __init__(
        self,
        alpha: float = 0.5,
        step: bool = True,
        clip: bool = True,
        cross_view: bool = True,
        steps_ahead: int = 1,
        hidden_dim: int = 512,
        gap: int = 0,
    ) -> None:
        super().__init__()
        if not 0 <= alpha <= 1:
            raise InputError(f"PredNext's alpha must lie from 0 to 1, not at {alpha}.")
        if not (step or clip):
            raise InputError("PredNext needs step or clip prediction. To train without both, leave PredNext out.")
        if steps_ahead < 1 or gap < 0:
            raise InputError(f"PredNext needs steps_ahead >= 1 and gap >= 0: got {steps_ahead} and {gap}.")
        self.alpha = alpha
        self.step = step
        self.clip = clip
        self.cross_view = cross_view
        self.steps_ahead = steps_ahead
        self.hidden_dim = hidden_dim
        self.next_clip_gap = gap if clip else None

    def setup(self, feature_dim: int, projection_dim: int) -> None:
        widths = [projection_dim, self.hidden_dim, projection_dim]
        if self.step:
            self.step_head = MLP(widths)
        if self.clip:
            self.clip_head = MLP(widths)

    def on_loss(self, loss: Tensor, views: Sequence[Encoding], next_views: Sequence[Encoding] = ()) -> Tensor:
        z = torch.stack([view.projections for view in views])
        terms = {}
        if self.step:
            m = self.steps_ahead
            if len(z[0]) <= m:
                raise InputError(f"To predict {m} step(s) ahead a clip needs more frames than {len(z[0])}.")
            terms["step_loss"] = self._predict(self.step_head, z[:, :-m], z.detach()[:, m:])
        if self.clip:
            if len(next_views) != len(views):
                raise InputError("Clip prediction needs each view's next clip. Pass next_views, or set clip=False.")
            futures = torch.stack([view.projections for view in next_views]).mean(dim=1)
            terms["clip_loss"] = self._predict(self.clip_head, z.mean(dim=1), futures)
        self.terms = {name: term.detach() for name, term in terms.items()}
        return (1 - self.alpha) * loss + self.alpha * torch.stack(list(terms.values())).mean()

    def _predict(self, head: MLP, present: Tensor, future: Tensor) -> Tensor:
        targets = future.flip(0) if self.cross_view else future
        return negative_cosine(torch.stack(on_each(head, present.unbind(), -2)), targets)
