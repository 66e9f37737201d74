"""Spiking neurons with no hidden state, BatchNorm across ranks, and the operation that fuses them."""

from prednext_lightning.neurons.base import Neuron, State
from prednext_lightning.neurons.layers import CLIF, IF, LIF, PLIF, RoundingIF
from prednext_lightning.neurons.norm import BatchNorm
from prednext_lightning.neurons.report import kernel_report
from prednext_lightning.neurons.template import named_neurons
from prednext_lightning.neurons.unit import Activation, SpikeObserver, conv_norm_fire

__all__ = [
    "CLIF",
    "IF",
    "LIF",
    "PLIF",
    "Activation",
    "BatchNorm",
    "Neuron",
    "RoundingIF",
    "SpikeObserver",
    "State",
    "conv_norm_fire",
    "kernel_report",
    "named_neurons",
]
