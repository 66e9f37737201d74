"""The Trainer that the commands use, and what it writes into a run's folder."""

from prednext_lightning.running.trainer import Trainer

__all__ = ["Trainer"]
