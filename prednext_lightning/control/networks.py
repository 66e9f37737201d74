"""The actors, which map observations `[B, D]` to actions `[B, A]` within their bounds, and the critics."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from prednext_lightning.neurons import IF
from prednext_lightning.neurons.foreign import fire
from prednext_lightning.neurons.template import copy_neuron

ACTOR_THRESHOLD = 0.5

_ENCODER_THRESHOLD = 0.999
_FIELD_VARIANCE = 0.05
_INTEGRATOR = IF(v_threshold=_ENCODER_THRESHOLD, reset="soft")


class Bounds(nn.Module):
    """Squashes numbers into the range of each action. `limit` is half of that range."""

    centre: Tensor
    limit: Tensor

    def __init__(self, low: Tensor, high: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", (high + low) / 2)
        self.register_buffer("limit", (high - low) / 2)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.centre, self.limit, x.tanh())

    def perturb(self, actions: Tensor, noise: Tensor) -> Tensor:
        """`actions` plus `noise` in units of the limit, kept within the bounds."""
        return torch.addcmul(actions, self.limit, noise).clamp(self.centre - self.limit, self.centre + self.limit)


class PopulationEncoder(nn.Module):
    """Gaussian fields with learned means and widths drive perfect integrators: `[B, D]` to spikes `[T, B, D · N]`."""

    def __init__(self, observations: int, population: int, time_steps: int) -> None:
        super().__init__()
        self.time_steps = time_steps
        self.mean = nn.Parameter(torch.linspace(-1, 1, population).repeat(observations, 1))
        self.std = nn.Parameter(torch.full((observations, population), math.sqrt(_FIELD_VARIANCE)))

    def forward(self, observations: Tensor) -> Tensor:
        drive = (-0.5 * ((observations.tanh().unsqueeze(-1) - self.mean) / self.std).square()).exp().flatten(1)
        with torch.no_grad():
            spikes = _INTEGRATOR(drive.expand(self.time_steps, -1, -1))
        if not drive.requires_grad:
            return spikes
        # A spike's derivative is 1, so its reset takes back all but 1 - θ of the derivative of each earlier step.
        slopes = ((1 - _ENCODER_THRESHOLD) ** torch.arange(self.time_steps).to(drive)).cumsum(0)
        return torch.addcmul(spikes, slopes[:, None, None], drive - drive.detach())


class SpikingActor(nn.Module):
    """The population-coded actor of Tang et al. (2021). Each call starts from rest.

    Args:
        observations: The numbers in an observation.
        bounds: Those of the actions.
        neuron: A template, copied for each layer.
        hidden: The width of each hidden layer.
        population: The neurons that encode each number of an observation, and those that each action is read from.
        time_steps: T.
    """

    def __init__(
        self,
        observations: int,
        bounds: Bounds,
        neuron: nn.Module,
        hidden: Sequence[int],
        population: int,
        time_steps: int,
    ) -> None:
        super().__init__()
        actions = len(bounds.limit)
        widths = [observations * population, *hidden, actions * population]
        self.encoder = PopulationEncoder(observations, population, time_steps)
        self.linear = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self.sn = nn.ModuleList(copy_neuron(neuron, ACTOR_THRESHOLD) for _ in self.linear)
        start = 1 / math.sqrt(population)  # as a Linear layer's
        self.readout_weight = nn.Parameter(torch.empty(actions, population).uniform_(-start, start))
        self.readout_bias = nn.Parameter(torch.empty(actions).uniform_(-start, start))
        self.bounds = bounds

    def forward(self, observations: Tensor) -> Tensor:
        spikes = self.encoder(observations)
        for linear, neuron in zip(self.linear, self.sn, strict=True):
            spikes = fire(neuron, linear(spikes))
        rates = spikes.mean(dim=0).unflatten(1, self.readout_weight.shape)
        return self.bounds((rates * self.readout_weight).sum(dim=-1) + self.readout_bias)


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers with ReLU between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def relu_actor(observations: int, bounds: Bounds, hidden: Sequence[int]) -> nn.Sequential:
    """An actor with no spikes, which sees the observation as it is."""
    return perceptron(observations, *hidden, len(bounds.limit)).append(bounds)
