"""Whether the fused kernels can serve a device, and in which precision."""

import os
from importlib.util import find_spec

import torch

from prednext_lightning.errors import InputError

BACKENDS = {"cpu": "Numba", "cuda": "Triton"}

_HAS_TRITON = find_spec("triton") is not None


def why_no_kernels(device: torch.device) -> str | None:
    """Why every neuron on `device` takes the reference path, or None if it need not."""
    choice = os.environ.get("PREDNEXT_KERNELS") or "fused"
    if choice not in ("fused", "reference"):
        raise InputError(f"PREDNEXT_KERNELS must be 'fused' or 'reference', not {choice!r}.")
    if choice == "reference":
        return "PREDNEXT_KERNELS=reference"
    if device.type not in BACKENDS:
        return f"there are no kernels for {device.type}"
    if device.type == "cuda" and not _HAS_TRITON:
        return "Triton is not installed"
    return None


def half_precision(device: torch.device) -> torch.dtype | None:
    """What autocast uses on `device` by default. None is float32 throughout."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
