"""Observers of a run. They log and warn, and change nothing."""

from lightning.pytorch import Callback

from prednext_lightning.callbacks.collapse import Collapse

__all__ = ["Collapse", "default_monitors"]


def default_monitors() -> list[Callback]:
    """The monitors that are cheap enough for every run."""
    return [Collapse()]
