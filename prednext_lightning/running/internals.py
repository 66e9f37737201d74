"""Every private name of Lightning's that this package uses. They are why setup.cfg pins its minor version."""

import signal
import time
from typing import override

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy


def requeue_signal(trainer: Trainer) -> signal.Signals | None:
    """The signal on which a SLURM job should save and requeue itself."""
    cluster = trainer._accelerator_connector.cluster_environment
    return cluster.requeue_signal if isinstance(cluster, SLURMEnvironment) and cluster.auto_requeue else None


def load_only_what_is_named(trainer: Trainer, is_named: bool) -> None:
    """Under SLURM, Lightning would load any hpc_ckpt_* file in the folder unless the path is marked as chosen."""
    trainer.ckpt_path = None
    trainer._checkpoint_connector._user_managed = not is_named


def keep_gradient_order(strategy: DDPStrategy) -> None:
    """DDP regroups the gradients after a process's first step, unless it looks for unused parameters."""
    strategy._ddp_kwargs.setdefault("find_unused_parameters", True)


class SparingProgressBar(TQDMProgressBar):
    """Redrawn a few times a second at most. Lightning's is at every step, which a short step feels."""

    _drawn_at = 0.0

    @override
    def _should_update(self, current: int, total: int) -> bool:
        is_due = current == total or time.monotonic() - self._drawn_at > 0.2
        if is_due:
            self._drawn_at = time.monotonic()
        return is_due and self.is_enabled
