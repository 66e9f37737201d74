"""What pretraining and fine-tuning share: the optimiser, the logged losses, and a resume that changes nothing."""

import hashlib
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from prednext_lightning import distributed, specs
from prednext_lightning.checkpoints import Checkpoint
from prednext_lightning.data.order import run_seed
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.optimisation import Optimisation
from prednext_lightning.task import Task

# These change no number that training computes, so a resumed run may differ in them.
_FREE_ON_RESUME = {"pretrained", "recompute", "allow_seen_videos", "test_clips"}


class Trainable(Task):
    """A `Task` that learns."""

    def __init__(self, backbone: nn.Module | None, pretrained: str | Path | None, optimisation: Optimisation) -> None:
        super().__init__(backbone, pretrained)
        self.optimisation = optimisation
        self._run: dict[str, Any] = {}
        self._epoch_losses: dict[str, tuple[float, int]] = {}

    def recipe_epochs(self, data: Any) -> int | None:
        """The paper's number of epochs for this kind of model on `data`, if it has one."""
        raise NotImplementedError

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.optimisation.configure(self, self.trainer.estimated_stepping_batches)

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
        self.description()  # A model that no checkpoint could hold fails now, and not after its first epoch.
        self._epoch_losses = {}
        self._run = {
            "seed": run_seed(),
            "accumulate_grad_batches": self.trainer.accumulate_grad_batches,
            "model": asdict(self.optimisation),
        }
        if (data := self.datamodule) is not None:
            ids = data.video_ids("train")
            videos = f"{len(ids)} with the digest {hashlib.sha256(ids.tobytes()).hexdigest()[:8]}"
            self._run["data"] = {**data.clip, "batch_size": data.batch_size, "training videos": videos}
            self._run["classes"] = self.provenance.classes
            trained_on = torch.as_tensor(np.union1d(self.provenance.trained_on.numpy(), ids))
            self.provenance = replace(self.provenance, clip=dict(data.clip), trained_on=trained_on)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Dropout and the like then follow from the position alone, so no generator's state needs saving.
        position = [run_seed(), self.current_epoch, batch_idx, self.global_rank]
        torch.manual_seed(int(np.random.SeedSequence(position).generate_state(1)[0]))

    def on_train_epoch_end(self) -> None:
        self.log_agreed({f"{name}_epoch": total / count for name, (total, count) in self._epoch_losses.items()})
        self._epoch_losses = {}

    def snapshot(self) -> Checkpoint:
        limits = {"max_epochs": self.trainer.max_epochs, "max_steps": self.trainer.max_steps}
        progress = {"step": self.global_step, "epoch_losses": dict(self._epoch_losses), **limits}
        return replace(super().snapshot(), run=self._run, progress=progress)

    def adopt(self, checkpoint: Checkpoint) -> None:
        super().adopt(checkpoint)
        if self._trainer is not None and self.trainer.state.fn == TrainerFn.FITTING:
            self._refuse_another_run(checkpoint)
            self._epoch_losses = dict(checkpoint.progress["epoch_losses"])

    def _refuse_another_run(self, checkpoint: Checkpoint) -> None:
        changed = [
            *specs.differences(checkpoint.run, self._run),
            *specs.differences(checkpoint.model, self.description(), "model"),
        ]
        faults = {
            name: f"{name} was {old} and is now {new}"
            for name, old, new in changed
            if name.rpartition(".")[2] not in _FREE_ON_RESUME
        }
        if faults:
            raise InputError(
                f"A resumed run must keep its settings, but {'; '.join(faults.values())}. Repeat the first command's "
                "options, or start a new run from these weights with --model.pretrained."
            )
