"""Fine-tuning, linear probing and supervised training."""

from contextlib import nullcontext
from copy import replace
from pathlib import Path
from typing import Any, Literal, override

import torch
import torch.nn.functional as F
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones.base import Backbone
from prednext_lightning.backbones.cifar import VotingHead
from prednext_lightning.backbones.two_stream import StreamHeads
from prednext_lightning.data.request import ClipRequest, DataDescription, EvalBatch, Recipe, TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Provenance
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.neighbours import FeatureBank
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons.norm import evaluating
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.task import AnyBackbone, Guesses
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
        auxiliary: A loss that joins the cross-entropy, or a list of them. Each gets the result of the one before.
        layer_decay: Each layer's learning rate is this share of the next one's, from the head down.
        backbone_lr_share: The backbone's learning rates are this share of what they would otherwise be.
    """

    def __init__(
        self,
        backbone: AnyBackbone | None = None,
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
        auxiliary: AuxiliaryLoss | list[AuxiliaryLoss] | None = None,
        layer_decay: float = 1.0,
        backbone_lr_share: float = 1.0,
    ) -> None:
        if test_clips < 1:
            raise InputError(f"test_clips must be at least 1, not {test_clips}.")
        if optimizer not in (None, "adamw", "sgd"):
            raise InputError(f"optimizer must be adamw or sgd, not {optimizer!r}.")
        if not 0 <= (label_smoothing or 0) < 1:
            raise InputError(f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        super().__init__(
            backbone,
            pretrained,
            Optimisation(lr or 0.0, weight_decay, warmup, sgd_momentum, layer_decay, backbone_lr_share),
        )
        self.linear_probe, self.test_clips, self.allow_seen_videos = linear_probe, test_clips, allow_seen_videos
        self.optimizer, self.sgd_momentum, self.label_smoothing = optimizer, sgd_momentum, label_smoothing
        self.lr_is_given = lr is not None
        self._follow(Recipe())
        self.add_auxiliary(auxiliary, self.backbone.out_features)
        self.head: nn.Module | None = None
        self._guessed: FeatureBank | None = None
        self._frozen_for_probe: list[nn.Parameter] = []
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

    @override
    def clip_request(self, stage: str) -> ClipRequest:
        return ClipRequest(
            labelled=True,
            next_clip_gap=self.next_clip_gap,
            test_clips=self.test_clips,
            clip=self.clip_defaults(stage),
            classes=None if stage == TrainerFn.FITTING else self.classes or None,
        )

    @override
    def prepare_for(self, data: DataDescription) -> None:
        if len(data.classes) < 2:
            raise InputError(f"Finetune needs data with two classes or more, and got {list(data.classes)}.")
        self._follow(data.recipe)
        if self.sgd_momentum is not None and self.optimisation.sgd_momentum is None:
            raise InputError("sgd_momentum needs SGD. Add --model.optimizer sgd, or leave it out.")
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._random_state)
            super().prepare_for(data)
            self._take_classes(list(data.classes))

    @override
    def take_provenance(self, provenance: Provenance) -> None:
        super().take_provenance(replace(provenance, classes=self.classes))
        if provenance.classes:
            self._take_classes(provenance.classes)

    @override
    def replace_backbone(self, backbone: nn.Module) -> None:
        super().replace_backbone(backbone)
        if classes := self.classes:
            self.head, self.provenance = None, replace(self.provenance, classes=[])
            self._take_classes(classes)

    @override
    def recipe_length(self, recipe: Recipe) -> dict[str, Any]:
        return {"max_epochs": recipe.finetune_epochs, "max_steps": -1}

    @override
    def training_record(self) -> dict[str, Any]:
        return super().training_record() | ({"label_smoothing": self._smoothing} if self._smoothing else {})

    @override
    def setup(self, stage: str) -> None:
        if stage == TrainerFn.FITTING and not self.classes:
            raise InputError("Finetune takes its classes from its data. Give the trainer FromDataset(dataset).")
        if stage == TrainerFn.FITTING and self.linear_probe:
            self._frozen_for_probe += [each for each in self.backbone.parameters() if each.requires_grad]
            self.backbone.requires_grad_(False)
        super().setup(stage)

    def teardown(self, stage: str) -> None:
        while self._frozen_for_probe:  # The backbone may be the user's, and go on to another model.
            self._frozen_for_probe.pop().requires_grad_()

    def training_step(self, batch: TrainBatch, batch_idx: int) -> dict[str, Any]:
        with evaluating(self.backbone) if self.linear_probe else nullcontext():
            views, next_views = self.encode_views(batch, self.encode)
        logits, labels = self._classify(views[0].features), batch["labels"]
        streams = self.head.apart(views[0].features.mean(dim=0)) if isinstance(self.head, StreamHeads) else [logits]
        loss = torch.stack([F.cross_entropy(each, labels, label_smoothing=self._smoothing) for each in streams]).mean()
        losses = self.with_auxiliary(loss, views, next_views) | ({"objective_loss": loss} if self.auxiliary else {})
        # A mixed clip counts as one of the class that has the larger share in it.
        right = logits.argmax(dim=1) == (labels.argmax(dim=1) if labels.ndim > 1 else labels)
        self.log_losses(losses | {"train_top1": right.to(loss.dtype).mean()})
        return {"loss": losses["loss"], "features": views[0].features.detach()}

    def validation_step(self, batch: EvalBatch, batch_idx: int) -> dict[str, Tensor]:
        features, scored = self.clip_features(batch), batch["scored"]
        # A stable sort gives a tie to the same class on every device.
        shares, guesses = self.probabilities(features).sort(dim=1, descending=True, stable=True)
        self.accuracy.update(guesses[scored], batch["labels"][scored])
        if self._guessed is not None:
            self._guessed.add(batch["index"], shares[:, :1], guesses[:, 0], scored)
        return {"features": features}

    def on_validation_epoch_end(self) -> None:
        scores, _ = self.accuracy.scores()
        self.accuracy.reset()
        split = self.datamodule.validation_split if self.datamodule else "val"
        self.log_agreed({f"{split}_{name}": scores[name] for name in _RANKS}, prog_bar=True)
        if split == "test" and self.is_fitting and not self.trainer.sanity_checking:
            self._note_best(scores)

    def on_test_start(self) -> None:
        self.begin_results({"clips": self.test_clips}, self.allow_seen_videos)
        if self.datamodule is not None:
            self._guessed = FeatureBank(len(self.datamodule.video_ids("test")), 1, self.device, torch.float32)
        best = (self.provenance.history or [{}])[-1].get("best")
        same_clips = self.datamodule is not None and dict(self.datamodule.clip) == self.provenance.clip
        if best and same_clips and best["test_set"] == self.digest_of("test"):
            self.results |= {"best_top1": best["top1"], "best_epoch": best["epoch"]}

    def test_step(self, batch: EvalBatch, batch_idx: int) -> dict[str, Tensor]:
        return self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        self.report(self.accuracy)
        if self._guessed is not None:
            confidences, labels, places = self._guessed.finish()
            self.guesses, self._guessed = Guesses(places, labels, confidences[:, 0]), None

    def _classify(self, features: Tensor) -> Tensor:
        if self.head is None:
            raise InputError(
                "This Finetune has no head yet. Fit it first, or give a fine-tuned checkpoint as --ckpt_path."
            )
        with torch.autocast(features.device.type, enabled=False):
            features = at_least_float32(features)
            return self.head(features if isinstance(self.head, VotingHead) else features.mean(dim=0))

    def _follow(self, recipe: Recipe) -> None:
        """Fill in what the user left unset."""
        settings = specs.resolved(vars(self), data=vars(recipe), signature={"sgd_momentum": 0.9})
        is_sgd, self._smoothing = settings["optimizer"] == "sgd", settings["label_smoothing"]
        usual_lr = 0.1 if is_sgd else 1e-2 if self.linear_probe else 3e-4
        lr = self.lr if self.lr_is_given else usual_lr
        self.optimisation = replace(self.optimisation, lr=lr, sgd_momentum=settings["sgd_momentum"] if is_sgd else None)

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

    def _take_classes(self, classes: list[str]) -> None:
        if classes == self.classes:
            return
        if self.head is None or self.classes:  # Otherwise the head is the user's own.
            network, width = specs.unwrapped(self.backbone), self.backbone.out_features
            head = network.new_head(len(classes)) if isinstance(network, Backbone) else nn.Linear(width, len(classes))
            self.head = head.to(self.dtype)
        self.provenance = replace(self.provenance, classes=classes)
        self.accuracy = HitRates(classes, _RANKS)
