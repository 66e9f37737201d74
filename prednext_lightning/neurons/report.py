"""Says which path a network's neurons take."""

from collections import Counter

import torch
from torch import nn

from prednext_lightning.jit.choice import BACKENDS
from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.template import named_neurons
from prednext_lightning.neurons.unit import is_hooked


def kernel_report(module: nn.Module, device: torch.device) -> str:
    """One line on the path that the neurons of `module` take on `device`, and why if it is not the fused one."""
    device = torch.device(device)
    paths = Counter(_path(neuron, device) for neuron in named_neurons(module).values())
    if not paths:
        return "no spiking neurons found"
    line = "; ".join(f"{count} {path}" for path, count in paths.items())
    if any(vars(part).get("recompute") for part in module.modules()) and not all(map(_is_fused, paths)):
        line += "; recompute applies to fused layers only"
    return line


def _path(neuron: nn.Module, device: torch.device) -> str:
    name = type(neuron).__name__
    if not isinstance(neuron, Neuron):
        return f"{name}: unfused, because it is not a built-in neuron"
    if reason := neuron.why_unfused(device):
        return f"{name}: reference loop, because {reason}"
    apart = ", apart from BatchNorm because of a hook" if is_hooked(neuron) else ""
    return f"{name}: fused {BACKENDS[device.type]} kernels{apart}"


def _is_fused(path: str) -> bool:
    return path.endswith("kernels")
