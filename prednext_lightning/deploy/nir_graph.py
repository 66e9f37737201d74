"""Our layers as NIR's nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import nir
import numpy as np
import torch
from torch import Tensor, nn

from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, Neuron, named_neurons

DT = 1e-4  # seconds in a time step, as SpikingJelly and snnTorch assume


class Signal(NamedTuple):
    """The sum of some nodes' outputs. NIR adds whatever meets at a node."""

    sources: tuple[str, ...]
    shape: tuple[int, ...]

    def plus(self, other: Signal) -> Signal:
        return Signal(self.sources + other.sources, self.shape)


def obstacles(network: nn.Module) -> list[str]:
    """What NIR has no node for among a network's neurons, each with the first layer that has it."""
    found: dict[str, str] = {}
    for name, neuron in named_neurons(network).items():
        faults = {f"the neuron {type(neuron).__name__}": type(neuron) not in (IF, LIF, PLIF)}
        if isinstance(neuron, Neuron) and not isinstance(neuron, CLIF):
            faults |= {
                "self-prediction": neuron.self_prediction,
                "integer spikes": neuron.levels > 1,
                "a soft reset": neuron.rule.soft_reset,
            }
        found |= {fault: name for fault, applies in faults.items() if applies and fault not in found}
    return [f"{fault} (in {name})" for fault, name in found.items()]


class Builder:
    """A graph that grows by one layer with each call."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.nodes: dict[str, Any] = {"input": nir.Input(np.array(shape))}
        self.edges: list[tuple[str, str]] = []
        self.input, self.dtype = Signal(("input",), shape), dtype

    def convolution(
        self, name: str, conv: Any, norm: Any, x: Signal, stride: int | None = None, turned: bool = False
    ) -> Signal:
        """With its BatchNorm folded in."""
        scale = norm.weight.double() / (norm.running_var.double() + norm.eps).sqrt()
        weight, bias = conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
        padding = conv.padding
        if turned:  # Zeros make the kernel square, since the nir package takes it to be.
            weight, padding = nn.functional.pad(weight.mT, (1, 1)), (1, 1)
        strides = conv.stride if stride is None else (stride, stride)
        node = nir.Conv2d(x.shape[1:], self._array(weight), strides, padding, 1, 1, self._array(bias))
        return self._add(name, node, x, (len(weight), *_sides(x, weight.shape[2:], strides, padding)))

    def affine(self, name: str, weight: Any, bias: Any, x: Signal) -> Signal:
        return self._add(name, nir.Affine(self._array(weight), self._array(bias)), x, (len(weight),))

    def neuron(self, name: str, neuron: Any, x: Signal) -> Signal:
        if type(neuron) is IF:
            return self._add(name, nir.IF(**self._filled(x, r=1 / DT, v_threshold=neuron.v_threshold, v_reset=0)), x)
        with torch.no_grad():
            _, gain, leak = map(float, neuron.leakage())
        return self._leaky(name, x, 1 / leak, gain / leak, neuron.v_threshold)

    def mean_pool(self, name: str, x: Signal, size: Sequence[int], stride: Sequence[int], padding: int = 0) -> Signal:
        node = nir.AvgPool2d(np.array(size), np.array(stride), np.array([padding] * 2))
        return self._add(name, node, x, (x.shape[0], *_sides(x, size, stride, [padding] * 2)))

    def max_pool(self, name: str, x: Signal, size: int, stride: int, padding: int) -> Signal:
        """Of binary spikes, this is a neuron that fires whenever their mean is not 0. So it never keeps a charge."""
        mean = self.mean_pool(f"{name}.mean", x, [size] * 2, [stride] * 2, padding)
        return self._leaky(f"{name}.any", mean, 2, 2, 0.05)

    def flatten(self, name: str, x: Signal) -> Signal:
        return self._add(name, nir.Flatten({"input": np.array(x.shape)}, 0, -1), x, (int(np.prod(x.shape)),))

    def finished(self, x: Signal, metadata: dict[str, Any]) -> nir.NIRGraph:
        self._add("output", nir.Output(np.array(x.shape)), x)
        return nir.NIRGraph(self.nodes, self.edges, metadata=metadata)

    def _leaky(self, name: str, x: Signal, steps: float, r: float, threshold: float) -> Signal:
        values = self._filled(x, tau=steps * DT, r=r, v_leak=0, v_threshold=threshold, v_reset=0)
        return self._add(name, nir.LIF(**values), x)

    def _add(self, name: str, node: Any, x: Signal, shape: tuple[int, ...] | None = None) -> Signal:
        self.nodes[name := name.replace(".", "_")] = node
        self.edges += [(source, name) for source in x.sources]
        return Signal((name,), shape or x.shape)

    def _filled(self, x: Signal, **values: float) -> dict[str, np.ndarray]:
        return {name: np.full(x.shape, value, self.dtype) for name, value in values.items()}

    def _array(self, values: Tensor) -> np.ndarray:
        return np.ascontiguousarray(values.detach().numpy(), self.dtype)


def _sides(x: Signal, size: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> list[int]:
    return [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(x.shape[1:], size, stride, padding, strict=True)]
