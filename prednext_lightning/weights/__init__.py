"""A backbone's weights in and out: from checkpoints, exports and other projects' ResNets, and to safetensors."""

from prednext_lightning.weights.exported import write_export
from prednext_lightning.weights.saved import SavedBackbone
from prednext_lightning.weights.sources import is_available, load_backbone, read_backbone

__all__ = ["SavedBackbone", "is_available", "load_backbone", "read_backbone", "write_export"]
