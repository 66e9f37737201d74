"""The training step that all objectives share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning.data.request import ClipRequest, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.pretrain.heads import MLP
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding, frozen_statistics
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.trainable import Trainable


class Objective(Trainable):
    """Learn from two augmented views of each clip. A subclass picks its projector and writes `objective`.

    Args:
        projector_widths: The width of each of the projector's layers.
        normalise_projection: End the projector with a BatchNorm.
        backbone: The network. Unset, it is the one saved in `pretrained`, or else a SEW ResNet-18.
        auxiliary: A loss such as PredNext, or a list of them. Each gets the result of the one before.
        pretrained: Weights that the backbone starts from: a checkpoint, an export, a ResNet's state dict or hub name.
        lr: The peak learning rate.
        weight_decay: AdamW's decay of the weight matrices.
        warmup: The share of all steps over which the learning rate rises.
    """

    def __init__(
        self,
        projector_widths: Sequence[int],
        normalise_projection: bool = False,
        backbone: nn.Module | None = None,
        auxiliary: AuxiliaryLoss | list[AuxiliaryLoss] | None = None,
        pretrained: str | Path | None = None,
        lr: float = 2e-3,
        weight_decay: float = 1e-6,
        warmup: float = 0.1,
    ) -> None:
        super().__init__(backbone, pretrained, Optimisation(lr, weight_decay, warmup))
        self.projector = MLP([self.backbone.out_features, *projector_widths], normalise_projection)
        auxiliaries = [auxiliary] if isinstance(auxiliary, nn.Module) else auxiliary or []
        self.auxiliary: Any = nn.ModuleList(auxiliaries)
        # Their heads draw from a stream of their own, so one seed gives the same start with them and without.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(torch.randint(2**62, ())))
            for each in auxiliaries:
                each.setup(self.backbone.out_features, projector_widths[-1])
        gaps = {each.next_clip_gap for each in auxiliaries if each.next_clip_gap is not None}
        if len(gaps) > 1:
            raise InputError(f"The auxiliary losses share one next clip, but ask for the gaps {sorted(gaps)}.")
        self.next_clip_gap: int | None = min(gaps, default=None)

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        """The loss, from each view's projection `[B, d]` averaged over time. `clips` are the two views themselves."""
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Encoding:
        """The features and projections of clips `[T, B, C, H, W]`."""
        features = self.features(clips)
        return Encoding(at_least_float32(features), at_least_float32(self.projector(features)))

    def losses(self, batch: TrainBatch) -> tuple[dict[str, Tensor], list[Encoding]]:
        """A batch's "loss" with its parts, and both views' encodings. It needs no Trainer."""
        # The next clips go first, so that their activations are gone before those kept for backward pile up.
        with torch.no_grad(), frozen_statistics(self):
            next_views = [self(clips) for clips in batch.get("next_views", ())]
        views = [self(clips) for clips in batch["views"]]
        z1, z2 = (view.projections.mean(dim=0) for view in views)
        loss = self.objective(z1, z2, batch["views"])
        parts = {"objective_loss": loss.detach()}
        for each in self.auxiliary:
            loss = each.on_loss(loss, views, next_views)
            parts |= each.terms
        return {"loss": loss, **parts}, views

    def training_step(self, batch: TrainBatch, batch_idx: int) -> dict[str, Any]:
        losses, views = self.losses(batch)
        self.log_losses(losses)
        features, projections = views[0]
        return {"loss": losses["loss"], "features": features.detach(), "projections": projections.detach()}

    def clip_request(self, stage: str) -> ClipRequest:
        if stage != TrainerFn.FITTING:
            raise InputError(
                f"{type(self).__name__} has no classes to test. Score its checkpoint with "
                "`prednext test --model Retrieval --model.pretrained CKPT`, or fine-tune it."
            )
        return ClipRequest(views=2, colour=True, next_clip_gap=self.next_clip_gap, clip=self.clip_defaults(stage))

    def recipe_epochs(self, data: Any) -> int | None:
        return getattr(data, "pretrain_epochs", None)
