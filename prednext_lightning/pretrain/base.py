"""The training step that all objectives share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, override

import torch
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from prednext_lightning.data.request import ClipRequest, Recipe, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons.joining import can_join, side_by_side
from prednext_lightning.pretrain.heads import MLP
from prednext_lightning.pretrain.pieces import in_pieces
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.task import AnyBackbone
from prednext_lightning.tasks.trainable import Trainable

NO_CLASSES = (
    "{} has no classes to test. Score its checkpoint with `prednext test --model Retrieval --model.pretrained CKPT`, "
    "or fine-tune it."
)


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
        piece_size: The most clips that the backbone takes at once on a rank. The heads and the loss still see the
            whole batch, and the backbone's BatchNorm one piece of each rank. It saves memory, and costs a second pass.
    """

    def __init__(
        self,
        projector_widths: Sequence[int],
        normalise_projection: bool = False,
        backbone: AnyBackbone | None = None,
        auxiliary: AuxiliaryLoss | list[AuxiliaryLoss] | None = None,
        pretrained: str | Path | None = None,
        lr: float = 2e-3,
        weight_decay: float = 1e-6,
        warmup: float = 0.1,
        piece_size: int | None = None,
    ) -> None:
        if piece_size is not None and piece_size < 1:
            raise InputError(f"piece_size must be at least 1, not {piece_size}.")
        super().__init__(backbone, pretrained, Optimisation(lr, weight_decay, warmup))
        self.piece_size = piece_size
        self.projector = MLP([self.backbone.out_features, *projector_widths], normalise_projection)
        self.add_auxiliary(auxiliary, projector_widths[-1])

    def objective(self, z1: Tensor, z2: Tensor, clips: Sequence[Tensor]) -> Tensor:
        """The loss, from each view's projection `[B, d]` averaged over time. `clips` are the two views themselves."""
        raise NotImplementedError

    def forward(self, clips: Tensor) -> Encoding:
        """The features and projections of clips `[T, B, C, H, W]`."""
        pieces = in_pieces(self.encode, self.backbone, clips, self.piece_size)
        features = torch.cat([each.features for each in pieces], 1)
        maps = [torch.cat(stage) for stage in zip(*(each.maps for each in pieces), strict=True)]
        return Encoding(features, at_least_float32(self.projector(features)), clips, maps)

    @override
    def encode_each(self, views: Sequence[Tensor], encode: Callable[[Tensor], Encoding]) -> list[Encoding]:
        parts = self.backbone, self.projector
        if type(self).forward is not Objective.forward or self.piece_size or not can_join(parts, views):
            return super().encode_each(views, encode)
        with side_by_side(parts, len(views), views[0].shape[1]):
            features, projections, *_ = encode(torch.cat(list(views), 1))
        own = zip(features.chunk(len(views), 1), projections.chunk(len(views), 1), views, strict=True)
        return [Encoding(*each) for each in own]

    def losses(self, batch: TrainBatch) -> tuple[dict[str, Tensor], list[Encoding]]:
        """A batch's "loss" with its parts, and both views' encodings. It needs no Trainer."""
        views, next_views = self.encode_views(batch, self)
        z1, z2 = (view.projections.mean(dim=0) for view in views)
        loss = self.objective(z1, z2, batch["views"])
        return {"loss": loss, "objective_loss": loss.detach()} | self.with_auxiliary(loss, views, next_views), views

    def training_step(self, batch: TrainBatch, batch_idx: int) -> dict[str, Any]:
        losses, views = self.losses(batch)
        self.log_losses(losses)
        features, projections, *_ = views[0]
        return {"loss": losses["loss"], "features": features.detach(), "projections": projections.detach()}

    @override
    def clip_request(self, stage: str) -> ClipRequest:
        if stage != TrainerFn.FITTING:
            raise InputError(NO_CLASSES.format(type(self).__name__))
        return ClipRequest(views=2, colour=True, next_clip_gap=self.next_clip_gap, clip=self.clip_defaults(stage))

    @override
    def recipe_length(self, recipe: Recipe) -> dict[str, Any]:
        return {"max_epochs": recipe.pretrain_epochs, "max_steps": -1}
