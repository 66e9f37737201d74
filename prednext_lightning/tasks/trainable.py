"""What pretraining and fine-tuning share: the optimiser, auxiliary losses, logging, and a record of the data."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from dataclasses import asdict
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from prednext_lightning import distributed, specs
from prednext_lightning.backbones.converted import ConvertedResNet
from prednext_lightning.data.loading.order import run_seed
from prednext_lightning.data.request import TrainBatch
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons.foreign import synchronise_norms
from prednext_lightning.neurons.norm import frozen_statistics
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding
from prednext_lightning.tasks.fresh_norms import Tracked, before_batch, catch_up, fresh_norms
from prednext_lightning.tasks.loss_log import LossLog
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.stock_callbacks import optimiser_steps
from prednext_lightning.tasks.task import Task


class Trainable(Task):
    """A `Task` that learns."""

    auxiliary: Any

    def __init__(self, backbone: nn.Module | None, pretrained: str | Path | None, optimisation: Optimisation) -> None:
        super().__init__(backbone, pretrained)
        self.optimisation, self.lr_is_given = optimisation, True
        self._losses = LossLog()
        self._fresh_norms: list[int] = []
        self._lagging: list[Tracked] = []

    @property
    def lr(self) -> float:
        """The peak learning rate. It may be set, as `Tuner.lr_find` does."""
        return self.optimisation.lr

    @lr.setter
    def lr(self, value: float) -> None:
        self.optimisation, self.lr_is_given = replace(self.optimisation, lr=float(value)), True
        specs.revise(self, lr=self.lr)

    def add_auxiliary(self, auxiliary: AuxiliaryLoss | list[AuxiliaryLoss] | None, projection_dim: int) -> None:
        """Set the auxiliary losses up, and note the next clip that they ask for."""
        self.auxiliary = nn.ModuleList([auxiliary] if isinstance(auxiliary, nn.Module) else auxiliary)
        # Their heads draw from a stream of their own, so one seed gives the same start with them and without.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(torch.randint(2**62, ())))
            for each in self.auxiliary:
                each.setup(self.backbone.out_features, projection_dim)
        gaps = {each.next_clip_gap for each in self.auxiliary} - {None}
        if len(gaps) > 1:
            raise InputError(f"The auxiliary losses share one next clip, but ask for the gaps {sorted(gaps)}.")
        self.next_clip_gap: int | None = min(gaps, default=None)

    def encode(self, clips: Tensor) -> Encoding:
        """The backbone's part of an encoding, in float32 or wider. Its projections are the features."""
        maps: list[Tensor] = []
        network = specs.unwrapped(self.backbone)
        if isinstance(network, ConvertedResNet) and any(each.needs_maps for each in self.auxiliary):
            self.require_conversion()
            features, maps = network.features_and_maps(clips)
        else:
            features = self.features(clips)
        return Encoding(features := at_least_float32(features), features, clips, maps)

    def encode_views(self, batch: TrainBatch, encode: Callable[[Tensor], Encoding]) -> Sequence[list[Encoding]]:
        """The encodings of a batch's views, and of their next clips, which leave no trace in the model."""
        next_views = []
        if "next_views" in batch:  # First, so that their activations are gone before those kept for backward pile up.
            with torch.no_grad(), frozen_statistics(self):
                next_views = self.encode_each(batch["next_views"], encode)
        return self.encode_each(batch["views"], encode), next_views

    def encode_each(self, views: Sequence[Tensor], encode: Callable[[Tensor], Encoding]) -> list[Encoding]:
        """Each view with its own BatchNorm statistics."""
        return list(map(encode, views))

    def with_auxiliary(self, loss: Tensor, views: list[Encoding], next_views: list[Encoding]) -> dict[str, Tensor]:
        """The "loss" once each auxiliary loss has had its turn, with their terms."""
        terms: dict[str, Tensor] = {}
        for each in self.auxiliary:
            loss = each.on_loss(loss, views, next_views)
            terms |= each.terms
        return {"loss": loss, **terms}

    def digest_of(self, split: str) -> str:
        """Stands for the videos of one split, and the classes."""
        contents = self.datamodule.video_ids(split).tobytes() + repr(self.provenance.classes).encode()
        return hashlib.sha256(contents).hexdigest()[:8]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps, clips = optimiser_steps(self.trainer), bool(self.trainer.gradient_clip_val)
        return self.optimisation.configure(self, steps, clips)

    def log_losses(self, losses: dict[str, Tensor]) -> None:
        """Log each loss as its mean over ranks, per step and per epoch. One that is not finite stops every rank."""
        values = torch.stack([loss.detach() for loss in losses.values()])
        values = distributed.sum_across_ranks(values) / distributed.world_size()
        self._losses.add(list(losses), values, f"step {self.global_step}, in epoch {self.current_epoch}")
        # Lightning reads a GPU's tensor only when it writes a row. It would upload a float, and read the bar's at once.
        rate = torch.as_tensor(self.trainer.optimizers[0].param_groups[0]["lr"])
        self.log_dict(dict(zip(losses, values, strict=True)) | {"lr": rate})
        if "loss" in self._losses.latest:
            self.trainer.progress_bar_metrics["loss"] = self._losses.latest["loss"]

    @override
    def training_record(self) -> dict[str, Any]:
        record = super().training_record() | {"optimiser": self.optimisation.as_plain()}
        if (data := self.datamodule) is None:
            return record
        named = {key: value for key, value in data.summary().items() if key != "splits"}
        sampling = {"batch_size": data.batch_size, "clips_per_video": data.clips_per_video}
        views = {"augmentation": data.augmentation and asdict(data.augmentation)}
        videos = {"videos": len(data.video_ids("train")), "digest of the training videos": self.digest_of("train")}
        return record | {"data": named | data.clip | sampling | views | videos}

    @override
    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == TrainerFn.FITTING:
            self._losses = LossLog()
            if (data := self.datamodule) is not None:
                trained_on = np.union1d(self.provenance.trained_on.numpy(), data.video_ids("train"))
                self.provenance = replace(self.provenance, trained_on=torch.as_tensor(trained_on))

    @override
    def on_fit_start(self) -> None:
        super().on_fit_start()
        if distributed.world_size() > 1:
            synchronise_norms(self)  # A user's own backbone or head may hold torch's.
        for each in self.auxiliary:
            each.on_fit_start(self.provenance.history)

    @override
    def on_train_start(self) -> None:
        super().on_train_start()
        if self.global_step == 0:
            self._fresh_norms = fresh_norms(self)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        if not isinstance(batch, Mapping):
            raise InputError(
                "These batches have no views. Give the trainer FromDataset(dataset) in the loader's place."
            )
        # Dropout and the like then follow from the position alone, so no generator's state needs saving.
        position = [run_seed(), self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))
        self._lagging = before_batch(self, self._fresh_norms, self.trainer.fit_loop.total_batch_idx)
        if not self._lagging:
            self._fresh_norms = []

    def on_after_backward(self) -> None:
        while self._lagging:
            catch_up(self._lagging.pop())

    def on_train_epoch_end(self) -> None:
        totals, self._losses = self._losses.totals(), LossLog()
        self.log_agreed({f"{name}_epoch": total / count for name, (total, count) in totals.items()})

    @override
    def snapshot(self) -> Checkpoint:
        checkpoint = super().snapshot()
        checkpoint.progress["epoch_losses"] = self._losses.totals()
        checkpoint.progress["fresh_norms"] = self._fresh_norms
        return checkpoint

    @override
    def adopt(self, checkpoint: Checkpoint) -> None:
        super().adopt(checkpoint)
        if self.is_fitting:
            self._fresh_norms = checkpoint.progress.get("fresh_norms", [])
            self._losses = LossLog(checkpoint.progress["epoch_losses"])
