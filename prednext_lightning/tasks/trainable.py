"""What pretraining and fine-tuning share: the optimiser, the logged losses, and a record of the data."""

import hashlib
import math
from copy import replace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from prednext_lightning import distributed
from prednext_lightning.data.loading.order import run_seed
from prednext_lightning.errors import TrainingError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.neurons.foreign import synchronise_norms
from prednext_lightning.tasks.optimisation import Optimisation
from prednext_lightning.tasks.resumable import Resumable
from prednext_lightning.tasks.task import Task


class Trainable(Resumable, Task):
    """A `Task` that learns."""

    def __init__(self, backbone: nn.Module | None, pretrained: str | Path | None, optimisation: Optimisation) -> None:
        super().__init__(backbone, pretrained)
        self.optimisation = optimisation
        self._epoch_losses: dict[str, tuple[float, int]] = {}

    def recipe_epochs(self, data: Any) -> int | None:
        """The paper's number of epochs for this kind of model on `data`, if it has one."""
        raise NotImplementedError

    def recipe_length(self, data: Any) -> dict[str, Any]:
        return {"max_epochs": self.recipe_epochs(data), "max_steps": -1}

    def resolved_settings(self) -> dict[str, Any]:
        """What the history records beside the model's arguments, since unset ones follow from the data."""
        return {"optimiser": self.optimisation.as_plain()}

    def digest_of(self, split: str) -> str:
        """Stands for the videos of one split, and the classes."""
        contents = self.datamodule.video_ids(split).tobytes() + repr(self.provenance.classes).encode()
        return hashlib.sha256(contents).hexdigest()[:8]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps, clips = self.trainer.estimated_stepping_batches, bool(self.trainer.gradient_clip_val)
        return self.optimisation.configure(self, steps, clips)

    def log_losses(self, losses: dict[str, Tensor]) -> None:
        """Log each loss as its mean over ranks, per step and per epoch. One that is not finite stops every rank."""
        totals = distributed.sum_across_ranks(torch.stack([loss.detach() for loss in losses.values()]))
        for name, value in zip(losses, (totals / distributed.world_size()).tolist(), strict=True):
            if not math.isfinite(value):
                raise TrainingError(
                    f"{name} turned {value} at step {self.global_step}, in epoch {self.current_epoch}. The last "
                    "checkpoint is untouched. Try a lower --model.lr, or bf16-mixed in place of 16-mixed."
                )
            total, count = self._epoch_losses.get(name, (0.0, 0))
            self._epoch_losses[name] = (total + value, count + 1)
            self.log(name, value, prog_bar=name == "loss")
        self.log("lr", self.trainer.optimizers[0].param_groups[0]["lr"])

    def setup(self, stage: str) -> None:
        if stage != TrainerFn.FITTING:
            return
        self._epoch_losses = {}
        training = self.resolved_settings()
        if (data := self.datamodule) is not None:
            ids = data.video_ids("train")
            digest = self.digest_of("train")
            training["data"] = {**_settings(data), "videos": len(ids), "digest of the training videos": digest}
            trained_on = torch.as_tensor(np.union1d(self.provenance.trained_on.numpy(), ids))
            self.provenance = replace(self.provenance, clip=dict(data.clip), trained_on=trained_on)
        self.begin_training(training)

    def on_fit_start(self) -> None:
        if distributed.world_size() > 1:
            synchronise_norms(self)  # A user's own backbone or head may hold torch's.

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and the like then follow from the position alone, so no generator's state needs saving.
        position = [run_seed(), self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))

    def on_train_epoch_end(self) -> None:
        self.log_agreed({f"{name}_epoch": total / count for name, (total, count) in self._epoch_losses.items()})
        self._epoch_losses = {}

    def snapshot(self) -> Checkpoint:
        checkpoint = super().snapshot()
        checkpoint.progress["epoch_losses"] = dict(self._epoch_losses)
        return checkpoint

    def adopt(self, checkpoint: Checkpoint) -> None:
        super().adopt(checkpoint)
        if self.is_fitting:
            self._epoch_losses = dict(checkpoint.progress["epoch_losses"])


def _settings(data: Any) -> dict[str, Any]:
    """What decides a data module's training batches, apart from the videos themselves."""
    named = {key: value for key, value in data.summary().items() if key != "splits"}
    sampling = {"batch_size": data.batch_size, "clips_per_video": data.clips_per_video}
    return {**named, **data.clip, **sampling, "augmentation": asdict(data.augmentation)}
