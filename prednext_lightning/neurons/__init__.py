"""Spiking neurons with no hidden state, BatchNorm across ranks, and the operation that fuses them."""

from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.layers import CLIF, IF, LIF, PLIF
from prednext_lightning.neurons.norm import BatchNorm
from prednext_lightning.neurons.unit import Activation, conv_norm_fire, kernel_report

__all__ = ["CLIF", "IF", "LIF", "PLIF", "Activation", "BatchNorm", "Neuron", "conv_norm_fire", "kernel_report"]
