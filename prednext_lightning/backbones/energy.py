"""An estimate of a network's energy from its synaptic operations, layer by layer, beside that with ReLU."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from prednext_lightning.backbones.operations import Operations, count_with_dense
from prednext_lightning.neurons import named_neurons
from prednext_lightning.neurons.unit import count_spikes

# 32-bit floating point at 45 nm (Horowitz, 2014), as is usual for spiking networks.
ACCUMULATE_JOULES = 0.9e-12
MULTIPLY_ACCUMULATE_JOULES = 4.6e-12

_SYNAPSES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear)
_COUNTS, _TOTAL = (*Operations._fields, "dense"), "."  # no module has that name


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
        self._sums: dict[str, Counter[str]] = defaultdict(Counter)
        self._latest = ""

    def add(self, clips: Tensor) -> None:
        """Count clips `[T, B, C, H, W]`."""
        with ExitStack() as hooks:
            for name, module in self.backbone.named_modules():
                if isinstance(module, _SYNAPSES):
                    hooks.enter_context(module.register_forward_hook(partial(self._note_synapse, name)))
            for neuron in named_neurons(self.backbone).values():
                hooks.enter_context(neuron.register_forward_hook(self._count_spikes))
            totals = count_with_dense(self.backbone, clips)
        own = {name: Counter(dict(zip(_COUNTS, each, strict=True))) for name, each in totals.items()}
        self._sums[_TOTAL].update(own[""])
        # What a module computes beside its submodules, such as attention, is a row too.
        for name in sorted(own.keys() - {""}, key=len):
            outer = max((each for each in own if name.startswith(f"{each}.")), key=len, default="")
            own[outer].subtract(dict(zip(_COUNTS, totals[name], strict=True)))
        for name, sums in own.items():
            if sums["dense"]:
                self._sums[name].update(sums)
        self.clips += clips.shape[1]

    def layers(self) -> list[LayerEnergy]:
        """Each convolution and Linear layer, each module with products of its own, and then "total", their sum."""
        modules = self.backbone.named_modules()
        names = {name: name if isinstance(each, _SYNAPSES) else f"{name} (products)".strip() for name, each in modules}
        return [
            LayerEnergy(
                shown,
                sums["spikes"] / sums["chances"] if sums["chances"] else None,
                *(sums[count] / self.clips for count in _COUNTS),
            )
            for name, shown in (names | {_TOTAL: "total"}).items()
            if (sums := self._sums[name])["dense"]
        ]

    def _note_synapse(self, name: str, *_: Any) -> None:
        self._latest = name

    def _count_spikes(self, neuron: nn.Module, inputs: Any, spikes: Tensor) -> None:
        fired = int(count_spikes(spikes))
        for name in self._latest, _TOTAL:
            self._sums[name].update(spikes=fired, chances=spikes.numel())
