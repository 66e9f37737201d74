"""Distillation alone."""

from pathlib import Path
from typing import Any, override

from lightning.pytorch.trainer.states import TrainerFn

from prednext_lightning.data.request import ClipRequest, Recipe, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.pretrain.base import NO_CLASSES
from prednext_lightning.pretrain.distillation import Distillation
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.task import AnyBackbone
from prednext_lightning.tasks.trainable import Trainable


class Distil(Trainable):
    """Learn from a teacher and from nothing else, on one cropped view of each clip.

    Args:
        backbone: The network. Unset, it is the one saved in `pretrained`, or else a SEW ResNet-18.
        auxiliary: The `Distillation`, or a list of losses. Unset, a converted network learns from its ReLU source.
        pretrained: Weights that the backbone starts from: a checkpoint, an export, a ResNet's state dict or hub name.
        lr: The peak learning rate. From random weights, try 3e-3.
        weight_decay: AdamW's decay of the weight matrices.
        warmup: The share of all steps over which the learning rate rises.
    """

    def __init__(
        self,
        backbone: AnyBackbone | None = None,
        auxiliary: Distillation | AuxiliaryLoss | list[AuxiliaryLoss] | None = None,
        pretrained: str | Path | None = None,
        lr: float = 1e-4,
        weight_decay: float = 0.0,
        warmup: float = 0.05,
    ) -> None:
        super().__init__(backbone, pretrained, Optimisation(lr, weight_decay, warmup))
        self.add_auxiliary(auxiliary or Distillation(), self.backbone.out_features)

    def training_step(self, batch: TrainBatch, batch_idx: int) -> dict[str, Any]:
        views, next_views = self.encode_views(batch, self.encode)
        losses = self.with_auxiliary(views[0].features.new_zeros(()), views, next_views)
        self.log_losses(losses)
        return {"loss": losses["loss"], "features": views[0].features.detach()}

    @override
    def clip_request(self, stage: str) -> ClipRequest:
        if stage != TrainerFn.FITTING:
            raise InputError(NO_CLASSES.format(type(self).__name__))
        return ClipRequest(next_clip_gap=self.next_clip_gap, clip=self.clip_defaults(stage))

    @override
    def recipe_length(self, recipe: Recipe) -> dict[str, Any]:
        return {"max_epochs": 10, "max_steps": -1}
