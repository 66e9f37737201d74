"""TD3 with spiking actors, on Gymnasium."""

from prednext_lightning.control.networks import SpikingActor
from prednext_lightning.control.td3 import TD3

__all__ = ["TD3", "SpikingActor"]
