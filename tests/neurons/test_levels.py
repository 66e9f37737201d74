"""Integer spikes, against traces worked by hand, and what they cost."""

import pytest
import torch
from torch import nn

from prednext_lightning.backbones.energy import EnergyMeter
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import IF, LIF, RoundingIF
from prednext_lightning.neurons.unit import count_spikes
from tests.neurons.support import kernels


@pytest.mark.parametrize(
    ("neuron", "expected"),
    [
        (IF(levels=3, v_threshold=0.5), [1, 3, 3, 1, 0]),  # v = 0.2, 1.7, 0.3, -0.2, -0.9
        (RoundingIF(3, v_threshold=0.5), [1, 3, 1, 0, 0]),  # v = 0.2, 0.25, -0.15, -0.15, -0.25
        (RoundingIF(1), [1, 1, 1, 0, 0]),  # v = -0.3, 0.5, -0.4, -0.4, -0.5
        (LIF(levels=3, v_threshold=0.5), [1, 3, 0, 0, 0]),  # h = 0.35, 1.425, 0.0125, 0.006, -0.35
        (IF(levels=1), [0, 1, 0, 0, 0]),
    ],
)
def test_a_trace(neuron, expected):
    with kernels("reference"):
        assert neuron(torch.tensor([0.7, 3.0, 0.1, 0.0, -0.7])).tolist() == expected


def test_the_gradient_passes_inside_the_range():
    x = torch.tensor([[-0.1, 0.1, 1.4, 1.6]], requires_grad=True)
    with kernels("reference"):
        IF(levels=3, v_threshold=0.5)(x).sum().backward()
    assert x.grad.tolist() == [[0, 2, 2, 0]]


@pytest.mark.parametrize("levels", [0, 16, 1.5])
def test_other_levels_are_refused(levels):
    with pytest.raises(InputError, match="levels must be from 1 to 15"):
        LIF(levels=levels)
    with pytest.raises(InputError, match="levels"):
        LIF().levels = levels


def test_rates_and_energy_count_every_spike():
    assert count_spikes(torch.tensor([200, 100], dtype=torch.uint8)) == 300
    assert count_spikes(torch.tensor([0.0, 0.3, 7.0])) == 2
    first, second = nn.Linear(1, 2, bias=False), nn.Linear(2, 5, bias=False)
    first.weight.data = torch.tensor([[6.0], [2.0]])
    meter = EnergyMeter(nn.Sequential(first, IF(levels=4), second))
    with kernels("reference"):
        meter.add(torch.full((1, 1, 1), 0.5))
    assert meter.layers()[0].firing_rate == (3 + 1) / 2
    assert meter.layers()[1].accumulates == (3 + 1) * 5
