"""The export format: a backbone's state dict as safetensors, with all else as JSON in the file's metadata."""

import base64
import json
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.torch
import torch

from prednext_lightning import __version__
from prednext_lightning.files import check_version
from prednext_lightning.formats.checkpoints import KEY, Provenance
from prednext_lightning.formats.saved_backbone import SavedBackbone

FORMAT_VERSION = 1


def write_export(saved: SavedBackbone, file: BinaryIO) -> None:
    """Write the backbone. Its tensors are the file's only ones, so that other libraries load it as it is."""
    header = {
        "format_version": FORMAT_VERSION,
        "release": __version__,
        "backbone": saved.spec,
        "clip": saved.provenance.clip,
        "history": saved.provenance.history,
        "trained_on": base64.b64encode(saved.provenance.trained_on.numpy().astype("<i8").tobytes()).decode(),
    }
    tensors = {key: value.clone(memory_format=torch.contiguous_format) for key, value in saved.weights.items()}
    file.write(safetensors.torch.save(tensors, {KEY: json.dumps(header), "format": "pt"}))


def read_export(path: Path) -> SavedBackbone | None:
    """The backbone in a safetensors file, or None if another project wrote it."""
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if KEY not in metadata:
        return None
    header = json.loads(metadata[KEY])
    check_version(header["format_version"], FORMAT_VERSION, path)
    trained_on = torch.tensor(np.frombuffer(base64.b64decode(header["trained_on"]), "<i8"))
    provenance = Provenance([], header["clip"], trained_on, header["history"])
    return SavedBackbone(str(path), header["backbone"], safetensors.torch.load_file(path), provenance)
