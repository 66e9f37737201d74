"""Times our training steps inside a real `Trainer.fit`, in turns with a peer's in a bare loop."""

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule, LightningModule

from prednext_lightning import Trainer


class InTurns(Callback):
    """After each `block` of our steps, runs as many of the peer's. Ours hold all that Lightning does between them."""

    def __init__(self, peer_step: Callable[[], object], block: int) -> None:
        self.peer_step, self.block = peer_step, block
        self.ours: list[float] = []
        self.theirs: list[float] = []
        self.since = now()

    def on_train_batch_start(self, trainer: Trainer, *args: Any) -> None:
        if trainer.global_step % self.block:
            return
        start = now()
        self.ours.append((start - self.since) / self.block)
        for _ in range(self.block):
            self.peer_step()
        self.since = now()
        self.theirs.append((self.since - start) / self.block)


def seconds_per_step(
    model: LightningModule,
    data: LightningDataModule | None,
    peer_step: Callable[[], object],
    device: str,
    repeats: int,
    block: int = 1,
    **options: Any,
) -> tuple[float, float]:
    """Our median and the peer's, after a block to warm up. Loggers, monitors and the progress bar are on."""
    turns = InTurns(peer_step, block)
    with tempfile.TemporaryDirectory() as folder:
        options |= {"accelerator": device, "devices": 1, "max_steps": (repeats + 1) * block + 1}
        trainer = Trainer(default_root_dir=folder, callbacks=[turns], enable_model_summary=False, **options)
        trainer.fit(model, datamodule=data)
    return statistics.median(turns.ours[2:]), statistics.median(turns.theirs[2:])


def report(name: str, ours: float, theirs: float, peer: str = "SpikingJelly") -> None:
    print(f"\n{name}: ours {1000 * ours:.1f} ms, {peer} {1000 * theirs:.1f} ms, {theirs / ours:.2f}×")


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()
