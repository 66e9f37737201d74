"""Each kernel beside its plain reference on a small input, forward and backward. `jit.trust` runs these."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from prednext_lightning.jit.trust import random_source, require_agreement
from prednext_lightning.neurons.base import Coefficients, Neuron
from prednext_lightning.neurons.kernels import convolution, fused, ops
from prednext_lightning.neurons.norm import Normalise, Statistics
from prednext_lightning.neurons.recurrence import Rule, variables

# Two groups, the paper's T, odd sides, and channels that end within a block.
_SHAPE, _GROUPS = (16, 2, 5, 3, 80), 2
_NUMBERS = 0.6, 0.7, 0.4, 0.3, 0.5, 1.0, 0.4, 3.0, 0.5
_MOMENTUM, _EPS = 0.1, 1e-5


class _Probe(Neuron):
    """A neuron with any rule, whose numbers may be learned."""

    def __init__(self, rule: Rule, k: Tensor) -> None:
        super().__init__()
        self._rule, self._k = rule, k

    @property
    def rule(self) -> Rule:
        return self._rule

    def coefficients(self) -> Coefficients:
        return Coefficients._make([*self._k[:4], *_NUMBERS[4:]])


def neuron(device: torch.device, dtype: torch.dtype, learned: bool, *rule: bool) -> None:
    """A neuron with nothing fused to it."""
    _compare(device, dtype, Rule(*rule), learned, "alone")


def layer(device: torch.device, dtype: torch.dtype, learned: bool, *rule: bool) -> None:
    """A neuron behind BatchNorm, with each thing that can follow it."""
    _running_statistics(device, dtype)
    for follow in ("pool", "before", "after"):
        _compare(device, dtype, Rule(*rule), learned, follow)


def stream(device: torch.device, dtype: torch.dtype, learned: bool, *rule: bool) -> None:
    """A neuron that goes on from the state that it left."""
    y = random_source(device, dtype)(*_SHAPE)
    k = y.new_tensor(_NUMBERS, dtype=ops.state_dtype(y))
    middle = [k.new_zeros(_SHAPE[1:]) if name in variables(Rule(*rule)) else None for name in "vpc"]
    halves = zip(y.chunk(2), ((None, None, None, *middle), (*middle, *middle)), strict=True)
    found = [ops.advance(half, k, Rule(*rule), None, None, None, False, states)[0] for half, states in halves]
    expected = _Probe(Rule(*rule), k.cpu().double()).forward(y.cpu().double())
    require_agreement({"output": torch.cat(found)}, {"output": expected}, dtype)


def norm(device: torch.device, dtype: torch.dtype) -> None:
    """BatchNorm with no neuron."""
    _running_statistics(device, dtype)
    _compare(device, dtype, None, False, "nothing")


def _running_statistics(device: torch.device, dtype: torch.dtype) -> None:
    """Of one batch, and merged from two ranks'."""
    y = 1 + 2 * random_source(device, dtype)(*_SHAPE)
    mean, variance = torch.zeros(_SHAPE[-1], dtype=torch.float64), torch.ones(_SHAPE[-1], dtype=torch.float64)
    for group in y.cpu().double().chunk(_GROUPS, 1):
        F.batch_norm(group.flatten(0, -2), mean, variance, training=True, momentum=_MOMENTUM)
    numbers = y.new_tensor([_MOMENTUM, _EPS], dtype=ops.state_dtype(y))
    whole, joined = (
        (numbers.new_zeros(_SHAPE[-1]), numbers.new_ones(_SHAPE[-1]), torch.tensor(0, device=device)) for _ in range(2)
    )
    ops.tabulate(y, _GROUPS, None, None, *whole, numbers, False)
    parts = [
        ops.tabulate(each, _GROUPS, None, None, None, None, None, numbers, False)[:, :3] for each in (y[:4], y[4:])
    ]
    ops.merge(torch.stack(parts), None, None, *joined, numbers, False)
    expected = {"running mean": mean, "running variance": variance, "count of batches": torch.tensor(_GROUPS)}
    for found in (whole, joined):
        require_agreement(dict(zip(expected, found, strict=True)), expected, numbers.dtype)


def winograd(device: torch.device, dtype: torch.dtype) -> None:
    """The CPU's 3×3 convolution."""
    randn = random_source(device, dtype)
    x, weight, grad = (
        randn(2, 2, 9, 6, 16).requires_grad_(),
        randn(32, 16, 3, 3).requires_grad_(),
        randn(2, 2, 9, 6, 32),
    )
    y = F.conv2d(x.flatten(0, 1).movedim(-1, 1), weight, padding=1).movedim(1, -1).unflatten(0, (2, 2))
    names, settings = ("output", "input's gradient", "weight's gradient"), (weight, [1, 1, 1, 1], "winograd")
    expected = y, *torch.autograd.grad(y, (x, weight), grad)
    with torch.no_grad():
        gradients = (each(x, grad, *settings) for each in (convolution.input_gradient, convolution.weight_gradient))
        found = convolution.multiply(x, *settings), *gradients
    require_agreement(dict(zip(names, found, strict=True)), dict(zip(names, expected, strict=True)), dtype)


def _compare(device: torch.device, dtype: torch.dtype, rule: Any, learned: bool, follow: str) -> None:
    randn = random_source(device, dtype)
    y = randn(*_SHAPE)
    state = ops.state_dtype(y)
    inputs = {"input": y, "coefficients": y.new_tensor(_NUMBERS, dtype=state)}
    if follow != "alone":
        inputs |= {"weight": 1 + randn(_SHAPE[-1]).to(state) / 4, "bias": randn(_SHAPE[-1]).to(state) / 4}
    if follow in ("before", "after"):
        inputs[follow] = (randn(*_SHAPE) > 0).to(dtype)
    results = []
    for path, values in (_kernels, inputs), (_reference, {name: each.cpu().double() for name, each in inputs.items()}):
        leaves = {
            name: each.detach().requires_grad_(learned or name != "coefficients") for name, each in values.items()
        }
        spikes = path(leaves, rule, follow)
        wanted = {name: each for name, each in leaves.items() if each.requires_grad}
        grad = random_source(spikes.device, dtype)(*spikes.shape).flip(0).to(spikes.dtype)  # unflipped, it is `y`
        grads = torch.autograd.grad(spikes, list(wanted.values()), grad)
        results.append({"output": spikes} | {f"{name}'s gradient": g for name, g in zip(wanted, grads, strict=True)})
    require_agreement(results[0], results[1], dtype)


def _kernels(inputs: dict[str, Tensor], rule: Any, follow: str) -> Tensor:
    y, k = inputs["input"], inputs["coefficients"]
    if follow == "alone":
        return fused.fire_alone(y, k, rule)
    weight, bias = inputs["weight"], inputs["bias"]
    with torch.no_grad():
        table = ops.tabulate(y, _GROUPS, weight, bias, None, None, None, k.new_tensor([_MOMENTUM, _EPS]), False)
    statistics, pool = Statistics(table, weight, bias, False), follow == "pool"
    if rule is None:
        return Normalise.apply(y, *statistics, True)
    return fused.fire(y, k, rule, statistics, before=inputs.get("before"), after=inputs.get("after"), pool=pool)[0]


def _reference(inputs: dict[str, Tensor], rule: Any, follow: str) -> Tensor:
    x = inputs["input"]
    if follow != "alone":
        affine = inputs["weight"], inputs["bias"]
        groups = x.chunk(_GROUPS, 1)
        x = torch.cat(
            [F.batch_norm(y.flatten(0, -2), None, None, *affine, True, eps=_EPS).view_as(y) for y in groups], 1
        )
    if rule is None:
        return x
    # Not a call of the module, which hooks on all modules would see: an operation counter would lose its place.
    spikes = _Probe(rule, inputs["coefficients"]).forward(x + inputs.get("before", 0))
    if follow == "pool":
        return F.max_pool2d(spikes.flatten(0, 1).movedim(-1, 1), 3, 2, 1).movedim(1, -1).unflatten(0, x.shape[:2])
    return spikes + inputs.get("after", 0)
