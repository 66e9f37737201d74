"""Observers of a run. They log and warn, and change nothing."""

from lightning.pytorch import Callback

from prednext_lightning.callbacks.collapse import Collapse
from prednext_lightning.callbacks.consistency import Consistency
from prednext_lightning.callbacks.examples import Examples
from prednext_lightning.callbacks.firing import FiringRates
from prednext_lightning.callbacks.knn import KNN
from prednext_lightning.callbacks.prediction import PredictionRates
from prednext_lightning.callbacks.throughput import Throughput

__all__ = [
    "KNN",
    "Collapse",
    "Consistency",
    "Examples",
    "FiringRates",
    "PredictionRates",
    "Throughput",
    "default_monitors",
]


def default_monitors() -> list[Callback]:
    """The monitors that are cheap enough for every run."""
    return [Collapse(), Consistency(), Examples(), FiringRates(), KNN(), PredictionRates(), Throughput()]
