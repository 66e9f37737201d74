"""Neurons and networks from elsewhere, which may keep state between calls."""

import copy

from torch import Tensor, nn

from prednext_lightning.errors import InputError
from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.layers import LIF


def copy_neuron(template: nn.Module | None, default_threshold: float) -> nn.Module:
    """One layer's own copy of `template`, or a LIF, ready for sequences `[T, ...]`."""
    if not isinstance(template, nn.Module | None):
        raise InputError(f"neuron must be a module, such as LIF(), and not {template!r}.")
    neuron = LIF() if template is None else copy.deepcopy(template)
    for module in neuron.modules():
        if isinstance(module, Neuron):
            module.default_threshold = default_threshold
    return neuron


def run_from_rest(module: nn.Module, x: Tensor) -> Tensor:
    """`module(x)`, with `reset()` called before and after on every part that has one."""
    _reset(module)
    try:
        return module(x)
    finally:
        _reset(module)


def _reset(module: nn.Module) -> None:
    for part in module.modules():
        if callable(reset := getattr(part, "reset", None)):
            reset()
