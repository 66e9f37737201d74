"""What Lightning's own callbacks do to a run, which its estimate of the steps ignores and its resume forgets."""

import math
from typing import Any

from lightning.pytorch.callbacks import BaseFinetuning, EarlyStopping, GradientAccumulationScheduler
from lightning.pytorch.callbacks.early_stopping import EarlyStoppingReason


def has_stopped_early(trainer: Any) -> bool:
    """Whether an `EarlyStopping` has ended this run, now or before it was resumed."""
    return any(each.stopping_reason != EarlyStoppingReason.NOT_STOPPED for each in _of_kind(trainer, EarlyStopping))


def accumulation_schedule(trainer: Any) -> str | None:
    """The accumulation from each epoch on, as text, if a callback sets it."""
    schedulers = _of_kind(trainer, GradientAccumulationScheduler)
    return str(dict(sorted(schedulers[0].scheduling.items()))) if schedulers else None


def optimiser_steps(trainer: Any) -> float:
    """The length of the whole training."""
    estimate, schedulers = trainer.estimated_stepping_batches, _of_kind(trainer, GradientAccumulationScheduler)
    if not schedulers or trainer.max_epochs < 1 or math.isinf(trainer.num_training_batches):
        return estimate
    accumulated = map(schedulers[0].get_accumulate_grad_batches, range(trainer.max_epochs))
    return min(estimate, sum(math.ceil(trainer.num_training_batches / each) for each in accumulated))


def redo_epoch_starts(trainer: Any) -> None:
    """Give a resumed run the accumulation and the thawed layers that the starts of its epochs had set."""
    for scheduler in _of_kind(trainer, GradientAccumulationScheduler):
        trainer.accumulate_grad_batches = scheduler.get_accumulate_grad_batches(trainer.current_epoch)
    if _of_kind(trainer, BaseFinetuning):
        for group in trainer.optimizers[0].param_groups:
            for parameter in group["params"]:
                parameter.requires_grad_()


def _of_kind[C](trainer: Any, kind: type[C]) -> list[C]:
    return [each for each in trainer.callbacks if isinstance(each, kind)]
