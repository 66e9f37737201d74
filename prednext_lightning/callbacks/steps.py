"""When and where a monitor should look."""

from typing import Any, Protocol, runtime_checkable

from lightning.pytorch import Trainer
from torch import nn

from prednext_lightning.neurons import named_neurons

_MONITORED_PARTS = {"backbone": "", "actor": "", "head": "head."}


@runtime_checkable
class HasResults(Protocol):
    """A model whose test a monitor may add to."""

    results: dict[str, Any]


def is_logged_step(trainer: Any, batch_idx: int) -> bool:
    """Whether Lightning writes what is logged at the end of this training batch."""
    has_stepped = (batch_idx + 1) % trainer.accumulate_grad_batches == 0 or trainer.is_last_batch
    every = trainer.log_every_n_steps
    return bool(has_stepped and every and (trainer.global_step % every == 0 or trainer.should_stop))


def is_gallery(trainer: Trainer, dataloader_idx: int) -> bool:
    """Whether a test's loader holds the training videos, which come before the test videos."""
    return dataloader_idx < len(trainer.num_test_batches) - 1


def monitored_neurons(model: nn.Module) -> dict[str, nn.Module]:
    """The neurons of a model's backbone or actor, then those of its head. A target network's are left out."""
    parts = ((_MONITORED_PARTS[name], part) for name, part in model.named_children() if name in _MONITORED_PARTS)
    return {prefix + name: neuron for prefix, part in parts for name, neuron in named_neurons(part).items()}
