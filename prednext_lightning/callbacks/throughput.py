"""How fast a run goes, how much memory it takes, and whether it waits for data."""

import sys
import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from prednext_lightning.callbacks.steps import is_logged_step
from prednext_lightning.distributed import gather


class Throughput(Callback):
    """Log `clips_per_second` over all ranks, and the worst rank's `peak_memory_mb` and `data_wait`.

    Each view counts as a clip, and a next clip does not. A model with no clips gets `steps_per_second`. `data_wait` is
    the share of time that passes between one step's end and the next one's start. Validation and the pauses between
    epochs count for nothing.
    """

    def __init__(self) -> None:
        self._steps = self._clips = self._waiting = self._working = 0.0
        self._since = time.perf_counter()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap()

    on_train_epoch_start = on_validation_end = on_train_start

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._waiting += self._lap()
        self._steps += 1
        if isinstance(batch, dict):
            self._clips += sum(view.shape[1] for view in batch.get("views", ()))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if pl_module.device.type == "cuda":
            torch.cuda.synchronize(pl_module.device)  # Or the queued backward pass would count as waiting.
        self._working += self._lap()
        if not is_logged_step(trainer, batch_idx):
            return
        seconds = self._waiting + self._working
        own = [self._clips / seconds, _peak_bytes(pl_module.device) / 1e6, self._waiting / seconds]
        speeds, memory, waits = zip(*gather(torch.tensor([own], device=pl_module.device)).tolist(), strict=True)
        speed = {"clips_per_second": sum(speeds)} if self._clips else {"steps_per_second": self._steps / seconds}
        pl_module.log_dict(speed | {"peak_memory_mb": max(memory), "data_wait": max(waits)})
        self._steps = self._clips = self._waiting = self._working = 0.0

    def _lap(self) -> float:
        earlier, self._since = self._since, time.perf_counter()
        return self._since - earlier


def _peak_bytes(device: torch.device) -> float:
    """The most that torch has allocated on a GPU, or else the process's peak resident size."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return torch.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
