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

# Marks a layer's neuron, whatever its class, so that monitors find it.
_MARK = "is_spiking_layer"


def copy_neuron(template: nn.Module | None, default_threshold: float) -> nn.Module:
    """One layer's own copy of `template`, or a LIF, ready for sequences `[T, ...]`."""
    if not isinstance(template, nn.Module | None):
        raise InputError(f"neuron must be a module, such as LIF(), and not {template!r}.")
    neuron = LIF() if template is None else copy.deepcopy(template)
    for module in neuron.modules():
        if isinstance(module, Neuron):
            module.default_threshold = default_threshold
    setattr(neuron, _MARK, True)
    return adopt(neuron)


def named_neurons(network: nn.Module) -> dict[str, nn.Module]:
    """The neurons of `network` by name: ours, SpikingJelly's, and whatever was given as `neuron`."""
    found: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        is_neuron = isinstance(module, Neuron) or hasattr(module, _MARK) or from_spikingjelly(module, "neuron")
        if is_neuron and not any(not outer or name.startswith(f"{outer}.") for outer in found):
            found[name] = module
    return found


def with_defaults(network: Any, template: nn.Module | None) -> nn.Module:
    """`template`, or a LIF, with the network's `neuron_defaults` for the arguments that it was not given.

    The network then records that neuron as its argument, so its checkpoints spell the settings out.
    """
    template = LIF() if template is None else template
    if defaults := applicable(type(template), network.neuron_defaults):
        given = specs.given_arguments(template)
        if defaults.keys() - given.keys():
            template = type(template)(**defaults | given)
    specs.record(network, **specs.given_arguments(network) | {"neuron": template})
    return template


def applicable(kind: type, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a network's defaults that this class takes. A class with a constructor of its own takes none."""
    if not (issubclass(kind, Neuron) and kind.__init__.__module__.startswith(str(__package__))):
        return {}
    names = {*inspect.signature(kind.__init__).parameters, *inspect.signature(Neuron.__init__).parameters}
    return {name: value for name, value in defaults.items() if name in names}
