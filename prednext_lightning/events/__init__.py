"""Reading, sampling and augmenting the recordings of event cameras. Nothing here knows of Lightning."""

from prednext_lightning.events.recording import Events, read_events

__all__ = ["Events", "read_events"]
