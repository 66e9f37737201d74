"""Fine-tuning, linear probing and supervised training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning.checkpoints import Checkpoint
from prednext_lightning.data.request import ClipRequest, EvalBatch, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.optimisation import Optimisation
from prednext_lightning.scoring import HitRates
from prednext_lightning.similarity import at_least_float32
from prednext_lightning.trainable import Trainable

_RANKS = {"top1": 1, "top5": 5}


class Finetune(Trainable):
    """Classify videos with a linear head on the backbone's mean over time. The classes come from the data.

    Args:
        backbone: The network. Unset, it is the one saved in `pretrained`, or else a SEW ResNet-18.
        pretrained: Weights whose backbone gets a new head: any checkpoint, an export, or a ResNet's state dict or
            hub name. Unset, training starts from scratch.
        linear_probe: Train the head alone, and leave the backbone's weights and statistics as they are.
        lr: The peak learning rate. Unset, it is 3e-4, or 1e-2 for a linear probe.
        weight_decay: AdamW's decay of the weight matrices.
        warmup: The share of all steps over which the learning rate rises.
        test_clips: Evenly spaced clips of each test video, whose probabilities are averaged.
        allow_seen_videos: Score even test videos that this model or an ancestor trained on.
    """

    def __init__(
        self,
        backbone: nn.Module | None = None,
        pretrained: str | Path | None = None,
        linear_probe: bool = False,
        lr: float | None = None,
        weight_decay: float = 0.0,
        warmup: float = 0.0,
        test_clips: int = 3,
        allow_seen_videos: bool = False,
    ) -> None:
        if test_clips < 1:
            raise InputError(f"test_clips must be at least 1, not {test_clips}.")
        if lr is None:
            lr = 1e-2 if linear_probe else 3e-4
        super().__init__(backbone, pretrained, Optimisation(lr, weight_decay, warmup))
        self.linear_probe = linear_probe
        self.test_clips = test_clips
        self.allow_seen_videos = allow_seen_videos
        self.head: nn.Linear | None = None

    @property
    def classes(self) -> list[str]:
        """The name of each of the head's outputs."""
        return self.provenance.classes

    def forward(self, clips: Tensor) -> Tensor:
        """The logits `[B, classes]` of clips `[T, B, C, H, W]`."""
        return self._classify(self.features(clips))

    def probabilities(self, features: Tensor) -> Tensor:
        """Each video's class probabilities `[B, classes]`, the mean over its clips, from its `clip_features`."""
        return self._classify(features).softmax(dim=-1).mean(dim=1)

    def clip_request(self, stage: str) -> ClipRequest:
        request = ClipRequest(labelled=True, test_clips=self.test_clips)
        if stage == TrainerFn.FITTING:
            return request
        return replace(request, clip=self.provenance.clip, classes=self.classes or None)

    def recipe_epochs(self, data: Any) -> int | None:
        return getattr(data, "finetune_epochs", None)

    def setup(self, stage: str) -> None:
        if stage == TrainerFn.FITTING:
            classes = list(getattr(self.trainer.datamodule, "classes", []))  # type: ignore[attr-defined]
            if len(classes) < 2:
                raise InputError(f"Finetune needs a data module with two classes or more, and got {classes}.")
            if classes != self.classes:
                self._new_head(classes)
        super().setup(stage)

    def adopt(self, checkpoint: Checkpoint) -> None:
        super().adopt(checkpoint)
        self._new_head(self.classes)

    def training_step(self, batch: TrainBatch, batch_idx: int) -> dict[str, Any]:
        if self.linear_probe:
            self.backbone.eval()
        features = self.features(batch["views"][0])
        loss = F.cross_entropy(self._classify(features), batch["labels"])
        self.log_losses({"loss": loss})
        return {"loss": loss, "features": features.detach()}

    def validation_step(self, batch: EvalBatch, batch_idx: int) -> dict[str, Tensor]:
        features, scored = self.clip_features(batch), batch["scored"]
        # A stable sort gives a tie to the same class on every device.
        guesses = self.probabilities(features).argsort(dim=1, descending=True, stable=True)
        self.accuracy.update(guesses[scored], batch["labels"][scored])
        return {"features": features}

    def on_validation_epoch_end(self) -> None:
        scores, _ = self.accuracy.scores()
        self.accuracy.reset()
        self.log_agreed({f"val_{name}": scores[name] for name in _RANKS}, prog_bar=True)

    def on_test_start(self) -> None:
        self.results = {"seen_videos": self.count_seen_videos(self.allow_seen_videos), "clips": self.test_clips}

    def test_step(self, batch: EvalBatch, batch_idx: int) -> dict[str, Tensor]:
        return self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self.report(self.accuracy)

    def _classify(self, features: Tensor) -> Tensor:
        if self.head is None:
            raise InputError(
                "This Finetune has no head yet. Fit it first, or give a fine-tuned checkpoint as --ckpt_path."
            )
        with torch.autocast(features.device.type, enabled=False):
            return self.head(at_least_float32(features).mean(dim=0))

    def _new_head(self, classes: list[str]) -> None:
        self.provenance = replace(self.provenance, classes=classes)
        self.head = nn.Linear(self.backbone.out_features, len(classes), dtype=self.dtype)
        self.backbone.requires_grad_(not self.linear_probe)
        self.accuracy = HitRates(classes, _RANKS)
