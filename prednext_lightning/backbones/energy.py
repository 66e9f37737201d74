"""An estimate of a network's energy from its synaptic operations, layer by layer, beside that with ReLU."""

from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from prednext_lightning.backbones.operations import Operations, count_operations
from prednext_lightning.neurons import named_neurons
from prednext_lightning.neurons.unit import count_spikes

# 32-bit floating point at 45 nm (Horowitz, 2014), as is usual for spiking networks.
ACCUMULATE_JOULES = 0.9e-12
MULTIPLY_ACCUMULATE_JOULES = 4.6e-12

_SYNAPSES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)


class LayerEnergy(NamedTuple):
    """One layer's mean cost for one clip."""

    layer: str
    firing_rate: float | None  # of the neurons that follow it, if any do
    accumulates: float
    multiply_accumulates: float
    relu_multiply_accumulates: float

    @property
    def joules(self) -> float:
        """The energy with spikes."""
        return self.accumulates * ACCUMULATE_JOULES + self.multiply_accumulates * MULTIPLY_ACCUMULATE_JOULES

    @property
    def relu_joules(self) -> float:
        """The energy with ReLU in place of each neuron, on the same frames."""
        return self.relu_multiply_accumulates * MULTIPLY_ACCUMULATE_JOULES


class EnergyMeter:
    """Sums a backbone's operations and spikes over the clips that it is given."""

    def __init__(self, backbone: nn.Module) -> None:
        self.backbone = backbone
        self.clips = 0
        self._synapses = {name: module for name, module in backbone.named_modules() if isinstance(module, _SYNAPSES)}
        self._sums: dict[str, Counter[str]] = {name: Counter() for name in [*self._synapses, ""]}
        self._latest = ""

    def add(self, clips: Tensor) -> None:
        """Count clips `[T, B, C, H, W]`."""
        with ExitStack() as hooks:
            for name, synapse in self._synapses.items():
                hooks.enter_context(synapse.register_forward_hook(partial(self._count_dense, name)))
            for neuron in named_neurons(self.backbone).values():
                hooks.enter_context(neuron.register_forward_hook(self._count_spikes))
            operations = count_operations(self.backbone, clips)
        for name, sums in self._sums.items():
            sums.update(operations.get(name, Operations(0, 0))._asdict())
        self.clips += clips.shape[1]

    def layers(self) -> list[LayerEnergy]:
        """Each convolution and Linear layer, then "total", which also holds weightless products such as attention."""
        return [
            LayerEnergy(
                name or "total",
                sums["spikes"] / sums["chances"] if sums["chances"] else None,
                *(sums[count] / self.clips for count in (*Operations._fields, "dense")),
            )
            for name, sums in self._sums.items()
        ]

    def _count_dense(self, name: str, synapse: Any, inputs: Any, out: Tensor) -> None:
        self._latest = name
        self._note(dense=out.numel() * synapse.weight.shape[1:].numel())

    def _count_spikes(self, neuron: nn.Module, inputs: Any, spikes: Tensor) -> None:
        self._note(spikes=int(count_spikes(spikes)), chances=spikes.numel())

    def _note(self, **counts: int) -> None:
        for name in {self._latest, ""}:
            self._sums[name].update(counts)
