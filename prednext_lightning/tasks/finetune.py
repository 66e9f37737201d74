"""Fine-tuning, linear probing and supervised training."""

from copy import replace
from pathlib import Path
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.request import ClipRequest, EvalBatch, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.trainable import Trainable

_RANKS = {"top1": 1, "top5": 5}


class Finetune(Trainable):
    """Classify videos or images with a linear head on the backbone's mean over time. The data gives the classes.

    Args:
        backbone: The network. Unset, it is the one saved in `pretrained`, or else a SEW ResNet-18.
        pretrained: Weights whose backbone gets a new head: any checkpoint, an export, or a ResNet's state dict or
            hub name. Unset, training starts from scratch.
        linear_probe: Train the head alone, and leave the backbone's weights and statistics as they are.
        lr: The peak learning rate. Unset, it is 0.1 for SGD; for AdamW it is 3e-4, or 1e-2 in a linear probe.
        weight_decay: The decay of the weight matrices.
        warmup: The share of all steps over which the learning rate rises.
        test_clips: Evenly spaced clips of each test video, whose probabilities are averaged.
        allow_seen_videos: Score even test videos that this model or an ancestor trained on.
        optimizer: Unset, it is adamw on videos and sgd on images.
        sgd_momentum: SGD's momentum. Unset, it is 0.9.
        label_smoothing: The share of each label that is spread over all classes. Unset, it is 0.1 on images, else 0.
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
        optimizer: Literal["adamw", "sgd"] | None = None,
        sgd_momentum: float | None = None,
        label_smoothing: float | None = None,
    ) -> None:
        if test_clips < 1:
            raise InputError(f"test_clips must be at least 1, not {test_clips}.")
        if optimizer not in (None, "adamw", "sgd"):
            raise InputError(f"optimizer must be adamw or sgd, not {optimizer!r}.")
        if not 0 <= (label_smoothing or 0) < 1:
            raise InputError(f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        adamw_lr = 1e-2 if linear_probe else 3e-4
        super().__init__(backbone, pretrained, Optimisation(adamw_lr if lr is None else lr, weight_decay, warmup))
        self._adamw = self.optimisation
        self._sgd = Optimisation(
            0.1 if lr is None else lr, weight_decay, warmup, 0.9 if sgd_momentum is None else sgd_momentum
        )
        given = {"optimizer": optimizer, "sgd_momentum": sgd_momentum, "label_smoothing": label_smoothing}
        self._given = {name: value for name, value in given.items() if value is not None}
        self.label_smoothing = label_smoothing or 0.0
        self.linear_probe = linear_probe
        self.test_clips = test_clips
        self.allow_seen_videos = allow_seen_videos
        self.head: nn.Module | None = None
        # The head is drawn later, from here on: DDP reseeds in between, so the number of ranks would change it.
        self._random_state = torch.get_rng_state()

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
        classes = None if stage == TrainerFn.FITTING else self.classes or None
        return ClipRequest(labelled=True, test_clips=self.test_clips, clip=self.clip_defaults(stage), classes=classes)

    def recipe_epochs(self, data: Any) -> int | None:
        return getattr(data, "finetune_epochs", None)

    def resolved_settings(self) -> dict[str, Any]:
        return super().resolved_settings() | ({"label_smoothing": self.label_smoothing} if self.label_smoothing else {})

    def setup(self, stage: str) -> None:
        if stage == TrainerFn.FITTING:
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            classes = list(getattr(data, "classes", []))
            if len(classes) < 2:
                raise InputError(f"Finetune needs a data module with two classes or more, and got {classes}.")
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(self._random_state)
                self._follow_recipe(data)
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
        logits, labels = self._classify(features), batch["labels"]
        loss = F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)
        # A mixed image counts as one of the class that has the larger share in it.
        right = logits.argmax(dim=1) == (labels.argmax(dim=1) if labels.ndim > 1 else labels)
        self.log_losses({"loss": loss, "train_top1": right.to(loss.dtype).mean()})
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
        split = getattr(self.datamodule, "watched", "val")
        self.log_agreed({f"{split}_{name}": scores[name] for name in _RANKS}, prog_bar=True)
        if split == "test" and self.is_fitting and not self.trainer.sanity_checking:
            self._note_best(scores)

    def on_test_start(self) -> None:
        self.begin_results({"clips": self.test_clips}, self.allow_seen_videos)
        best = (self.provenance.history or [{}])[-1].get("best")
        same_clips = self.datamodule is not None and dict(self.datamodule.clip) == self.provenance.clip
        if best and same_clips and best["test_set"] == self.digest_of("test"):
            self.results |= {"best_top1": best["top1"], "best_epoch": best["epoch"]}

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
            features = at_least_float32(features)
            return self.head(features.mean(dim=0) if isinstance(self.head, nn.Linear) else features)

    def _follow_recipe(self, data: Any) -> None:
        """Fill in what the user left unset, from the recipe of the data set."""
        recipe = {"optimizer": "adamw", "label_smoothing": 0.0, **getattr(data, "finetune_defaults", {}), **self._given}
        if "sgd_momentum" in recipe and recipe["optimizer"] != "sgd":
            raise InputError("sgd_momentum needs SGD. Add --model.optimizer sgd, or leave it out.")
        self.optimisation = self._sgd if recipe["optimizer"] == "sgd" else self._adamw
        self.label_smoothing = recipe["label_smoothing"]
        is_default = not (self._backbone_is_given or self.pretrained or self.provenance.history)
        if is_default and (stem := getattr(data, "stem", "standard")) != "standard":
            self.replace_backbone(SEWResNet(stem=stem).to(self.dtype))  # type: ignore[arg-type]

    def _note_best(self, scores: dict[str, float]) -> None:
        """Keep the best epoch's score on the whole test set, which the self-prediction paper reports."""
        training = self.provenance.history[-1]
        is_whole = scores["videos"] == len(self.datamodule.video_ids("test"))
        if is_whole and scores["top1"] > training.get("best", {}).get("top1", -1):
            training["best"] = {
                "top1": scores["top1"],
                "epoch": self.current_epoch + 1,
                "test_set": self.digest_of("test"),
            }

    def _new_head(self, classes: list[str]) -> None:
        self.provenance = replace(self.provenance, classes=classes)
        if hasattr(self.backbone, "new_head"):
            self.head = self.backbone.new_head(len(classes)).to(self.dtype)
        else:
            self.head = nn.Linear(self.backbone.out_features, len(classes), dtype=self.dtype)
        self.backbone.requires_grad_(not self.linear_probe)
        self.accuracy = HitRates(classes, _RANKS)
