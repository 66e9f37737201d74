"""When a monitor should look."""

from lightning.pytorch import Trainer


def is_logged_step(trainer: Trainer) -> bool:
    """Whether Lightning writes what is logged at the end of this training batch."""
    return trainer._logger_connector.should_update_logs and not trainer.fit_loop._should_accumulate()


def is_gallery(trainer: Trainer, dataloader_idx: int) -> bool:
    """Whether a test's loader holds the training videos, which come before the test videos."""
    return dataloader_idx < len(trainer.num_test_batches) - 1
