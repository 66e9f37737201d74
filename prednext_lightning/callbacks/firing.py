"""Log how often each layer fires, and notice one that never does."""

import warnings
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from prednext_lightning.callbacks.steps import monitored_neurons
from prednext_lightning.distributed import sum_across_ranks
from prednext_lightning.errors import InputError
from prednext_lightning.neurons.unit import SpikeObserver, count_spikes


class SilentLayerWarning(UserWarning):
    """A layer gave no spike in a whole batch."""


class FiringRates(Callback):
    """Log the backbone's spikes per neuron and time step, as `firing_rate` and `firing_rate/<layer>`, over all ranks.

    Args:
        every_n_steps: How often to look, after the first batch.
    """

    def __init__(self, every_n_steps: int = 50) -> None:
        if every_n_steps < 1:
            raise InputError(f"every_n_steps must be at least 1, not {every_n_steps}.")
        self.every_n_steps = every_n_steps
        self._counters: dict[str, _Counter] = {}
        self._hooks: list[RemovableHandle] = []
        self._step: int | None = None
        self._silent: str | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._step = None

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        step = trainer.global_step
        due = step != self._step and (step == 0 or (step + 1) % self.every_n_steps == 0)
        if due:
            self._step = step
            for name, neuron in monitored_neurons(pl_module).items():
                self._counters[name] = _Counter(pl_module.device)
                self._hooks.append(neuron.register_forward_hook(self._counters[name], prepend=True))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        counters = self._stop_counting()
        if not counters:
            return
        counts = sum_across_ranks(torch.stack([counter.counts for counter in counters.values()])).tolist()
        rates = {name: spikes / chances for name, (spikes, chances) in zip(counters, counts, strict=True) if chances}
        if not rates:
            return
        spikes, chances = map(sum, zip(*counts, strict=True))
        metrics = {"firing_rate": spikes / chances} | {f"firing_rate/{name}": rate for name, rate in rates.items()}
        # Lightning would write these only on its own logging steps, which the first batch is not.
        pl_module.log_dict(metrics, logger=False)
        for logger in trainer.loggers:
            logger.log_metrics(metrics, self._step)
        if not (isinstance(outputs, dict) and outputs.get("may_be_silent")):
            self._warn_of_silence(trainer, rates)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_counting()  # a module may end the epoch between a batch's start and its end

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._stop_counting()

    def _stop_counting(self) -> dict[str, _Counter]:
        for hook in self._hooks:
            hook.remove()
        counters, self._counters, self._hooks = self._counters, {}, []
        return counters

    def _warn_of_silence(self, trainer: Trainer, rates: dict[str, float]) -> None:
        known, self._silent = self._silent, next((name for name, rate in rates.items() if rate == 0), None)
        if self._silent not in (None, known) and trainer.is_global_zero:
            warnings.warn(
                f"Layer {self._silent}, the first silent one, gave no spike at step {self._step}. "
                "Lower the neuron's v_threshold (0.5 suits video), check that the input is not blank, or, if it "
                "fired earlier, lower the learning rate.",
                SilentLayerWarning,
                stacklevel=1,
            )


class _Counter(SpikeObserver):
    def __init__(self, device: torch.device) -> None:
        self.counts = torch.zeros(2, dtype=torch.int64, device=device)  # spikes, and chances to spike

    def observe(self, spikes: Tensor) -> None:
        # One time step at a time: on CUDA, counting makes an int64 copy.
        self.counts[0] += sum(map(count_spikes, spikes))
        self.counts[1] += spikes.numel()
