"""When and where a monitor should look."""

from lightning.pytorch import Trainer
from torch import nn

from prednext_lightning.neurons import named_neurons


def is_logged_step(trainer: Trainer) -> bool:
    """Whether Lightning writes what is logged at the end of this training batch."""
    return trainer._logger_connector.should_update_logs and not trainer.fit_loop._should_accumulate()


def is_gallery(trainer: Trainer, dataloader_idx: int) -> bool:
    """Whether a test's loader holds the training videos, which come before the test videos."""
    return dataloader_idx < len(trainer.num_test_batches) - 1


def watched_neurons(model: nn.Module) -> dict[str, nn.Module]:
    """The neurons of a model's backbone or actor, then those of its head. A target network's are left out."""
    found: dict[str, nn.Module] = {}
    for part, prefix in ("backbone", ""), ("actor", ""), ("head", "head."):
        if isinstance(network := getattr(model, part, None), nn.Module):
            found |= {prefix + name: neuron for name, neuron in named_neurons(network).items()}
    return found
