"""From the one neuron that a user names to the neurons of a network's layers."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.foreign import adopt, from_spikingjelly
from prednext_lightning.neurons.layers import LIF
from prednext_lightning.neurons.settings import keep_settings

type AnyNeuron = LIF | nn.Module  # On the command line, options with no class go to the first.

# Marks a layer's neuron, whatever its class, so that monitors find it.
_MARK = "_is_spiking_layer"


def copy_neuron(template: nn.Module | None, default_threshold: float) -> nn.Module:
    """One layer's own copy of `template`, or a LIF, ready for sequences `[T, ...]`."""
    if not isinstance(template, nn.Module | None):
        raise InputError(f"neuron must be a module, such as LIF(), and not {template!r}.")
    neuron = adopt(LIF() if template is None else copy.deepcopy(template))
    for module in neuron.modules():
        if isinstance(module, Neuron):
            module._default_threshold = default_threshold
    if not isinstance(neuron, Neuron):
        keep_settings(neuron).update(specs.plain_attributes(neuron))
    vars(neuron)[_MARK] = True
    return neuron


def named_neurons(network: nn.Module) -> dict[str, nn.Module]:
    """The neurons of `network` by name: ours, SpikingJelly's, and whatever was given as `neuron`."""
    found: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        is_neuron = isinstance(module, Neuron) or _MARK in vars(module) or from_spikingjelly(module, "neuron")
        if is_neuron and not any(not outer or name.startswith(f"{outer}.") for outer in found):
            found[name] = module
    return {specs.uncompiled(name): module for name, module in found.items()}


def spike_levels(network: nn.Module) -> int | None:
    """The most spikes that one of our neurons in `network` can send in a time step; None if it has none of ours."""
    return max((each.levels for each in network.modules() if isinstance(each, Neuron)), default=None)


def own_template(network: nn.Module, template: nn.Module | None, defaults: Mapping[str, Any]) -> nn.Module | None:
    """A copy of `template` with the network's `defaults`. The network records it, so its checkpoints spell them out."""
    template = LIF() if template is None and defaults else copy.deepcopy(template)
    if isinstance(template, Neuron):
        given = specs.given_arguments(template)
        if (arguments := neuron_arguments(type(template), given, defaults)).keys() != given.keys():
            now, changed, template = vars(template), template._as_built, type(template)(**arguments)
            for name in changed:
                setattr(template, name, now[name])
    specs.revise(network, neuron=template)
    return template


def neuron_arguments(kind: type, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, with those of a network's defaults that the class takes. A constructor of the user's takes none."""
    if not (issubclass(kind, Neuron) and kind.__init__.__module__.startswith(str(__package__))):
        return dict(given)
    names = {*inspect.signature(kind.__init__).parameters, *inspect.signature(Neuron.__init__).parameters}
    return {name: value for name, value in defaults.items() if name in names} | dict(given)
