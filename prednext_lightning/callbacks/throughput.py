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
        self._forget()
        self._since: Any = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap(pl_module.device)

    on_train_epoch_start = on_validation_end = on_train_start

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._waits.append(self._lap(pl_module.device))
        if isinstance(batch, dict):
            self._clips += sum(view.shape[1] for view in batch.get("views", ()))

    def on_train_batch_end(
        self, trainer: Any, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._works.append(self._lap(pl_module.device))
        if not is_logged_step(trainer, batch_idx):
            if not trainer.log_every_n_steps:
                self._forget()
            return
        waiting = _seconds(self._waits)
        seconds = waiting + _seconds(self._works)
        own = [self._clips / seconds, _peak_bytes(pl_module.device) / 1e6, waiting / seconds]
        speeds, memory, waits = zip(*gather(torch.tensor([own], device=pl_module.device)).tolist(), strict=True)
        speed = {"clips_per_second": sum(speeds)} if self._clips else {"steps_per_second": len(self._works) / seconds}
        pl_module.log_dict(speed | {"peak_memory_mb": max(memory), "data_wait": max(waits)})
        self._forget()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._forget()  # Events cannot be pickled.
        self._since = None

    def _forget(self) -> None:
        self._clips, self._waits, self._works = 0, list[tuple[Any, Any]](), list[tuple[Any, Any]]()

    def _lap(self, device: torch.device) -> tuple[Any, Any]:
        """The moments at which the lap began and ends. A GPU notes them itself, since the host runs ahead of it."""
        earlier, self._since = self._since, time.perf_counter()
        if device.type == "cuda":
            self._since = torch.cuda.current_stream(device).record_event(torch.cuda.Event(enable_timing=True))
        return earlier, self._since


def _seconds(laps: list[tuple[Any, Any]]) -> float:
    if isinstance(laps[-1][1], float):
        return sum(end - start for start, end in laps)
    laps[-1][1].synchronize()
    return sum(start.elapsed_time(end) for start, end in laps) / 1000


def _peak_bytes(device: torch.device) -> float:
    """The most that torch has allocated on a GPU, or else the process's peak resident size."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if sys.platform == "win32":
        return torch.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
