"""When `last.ckpt` is written, and how: whole or not at all, at a point that a resume repeats exactly."""

import errno
import io
import logging
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from prednext_lightning.errors import TrainingError
from prednext_lightning.files import replacing
from prednext_lightning.formats.run_files import LAST
from prednext_lightning.metrics.lagged import Agreement
from prednext_lightning.running.internals import requeue_signal
from prednext_lightning.running.loggers import DeferringLogger
from prednext_lightning.tasks.stock_callbacks import has_stopped_early

log = logging.getLogger(__name__)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Leaves the previous file whole if the process dies or the disk fills while it writes."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        contents = io.BytesIO()  # torch.save would report a full disk as a failed assertion.
        torch.save(checkpoint, contents)
        try:
            with replacing(Path(path)) as file:
                file.write(contents.getbuffer())
        except OSError as error:
            raise _cannot_write(path, error.strerror) from error


class LastCheckpoint(Checkpoint):
    """Saves after each epoch, every so many minutes, and before it stops for SIGTERM or SLURM's requeue signal.

    A signal only sets a flag. The ranks agree on it after the next optimiser step, save, and exit with status
    128 + the signal's number.
    """

    def __init__(self, minutes: float) -> None:
        self.minutes = minutes
        self._saved_this_batch = False
        self._agreement = Agreement()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_at = time.monotonic()
        self._saved_step = trainer.global_step
        self._signal = int(signal.SIGTERM) if trainer.received_sigterm else 0
        self._stop_for = 0
        self._requeue_signal = requeue_signal(trainer)
        if threading.current_thread() is threading.main_thread():
            # Lightning's handlers run collectives in mid-step. It restores the original ones when the fit ends.
            for number in filter(None, (signal.SIGTERM, self._requeue_signal)):
                signal.signal(number, self._note_signal)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._saved_this_batch = False
        # Only now, since Lightning logs a step after the hooks that save it.
        if self._stop_for:
            self._stop(trainer)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if _epoch_is_whole(trainer) or (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        is_due = self._agree(trainer)
        if is_due or self._stop_for or trainer.should_stop or trainer.global_step == trainer.max_steps:
            self._save(trainer)
            self._saved_this_batch = True

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A resume skips the validation after its batch, so what callbacks learned in it must be saved too.
        if self._saved_this_batch and (has_stopped_early(trainer) or not trainer.should_stop):
            self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._saved_this_batch = False
        self._agree(trainer, now=True)
        # An epoch that was cut short is saved at its last step: from here Lightning would count it as finished.
        if _epoch_is_whole(trainer) or self._saved_step != trainer.global_step:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._stop_for:
            self._stop(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # So max_time counts from each start. With the time carried over, a resumed run would stop at once.
        checkpoint["callbacks"].pop("Timer", None)

    def _note_signal(self, number: int, frame: Any) -> None:
        self._signal = self._signal or number

    def _agree(self, trainer: Trainer, now: bool = False) -> bool:
        """Share any rank's signal or failed log with all, and say whether the interval has passed on any."""
        is_due = time.monotonic() - self._saved_at >= 60 * self.minutes
        failures = (each.failure for each in trainer.loggers if isinstance(each, DeferringLogger) and each.failure)
        code = next((failure.errno or errno.EIO for failure in failures), 0)
        flags = [self._signal, int(is_due), code]
        self._stop_for, anywhere, code = self._agreement.on(flags, trainer.strategy.root_device, now)
        if code:
            raise _cannot_write(f"the logs in {trainer.default_root_dir}", os.strerror(code))
        return bool(anywhere)

    def _save(self, trainer: Trainer) -> None:
        # Spikes hide a NaN from the loss: it is below every threshold.
        for name, value in trainer.lightning_module.state_dict().items():
            if isinstance(value, torch.Tensor) and not value.isfinite().all():
                raise TrainingError(
                    f"{name} holds NaN or infinity at step {trainer.global_step}. The last checkpoint is untouched. "
                    "Try a lower --model.lr, or bf16-mixed in place of 16-mixed."
                )
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(Path(trainer.default_root_dir) / LAST, weights_only=False)
        self._saved_at = time.monotonic()
        self._saved_step = trainer.global_step
        self._agreement.outstanding()  # They would ask for this save again. A signal is shared anew.

    def _stop(self, trainer: Trainer) -> None:
        name = signal.Signals(self._stop_for).name
        log.warning("Stopped by %s and saved at step %d. Continue with --ckpt_path last.", name, trainer.global_step)
        trainer.strategy.barrier()
        if self._stop_for == self._requeue_signal and trainer.is_global_zero:
            subprocess.run(["scontrol", "requeue", _slurm_job()], check=False)
        raise SystemExit(128 + self._stop_for)


def _cannot_write(what: Any, reason: str | None) -> TrainingError:
    return TrainingError(
        f"Could not write {what}: {reason}. The previous checkpoint is whole. "
        "Make room, then continue with --ckpt_path last."
    )


def _epoch_is_whole(trainer: Trainer) -> bool:
    return trainer.is_last_batch or trainer.fit_loop.batch_idx + 1 == trainer.num_training_batches


def _slurm_job() -> str:
    # One task of an array shares the array's own job id, and requeueing that would restart them all.
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]
