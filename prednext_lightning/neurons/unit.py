"""Convolution, BatchNorm and neuron as one operation."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning.neurons.foreign import run_from_rest


class Activation(NamedTuple):
    values: Tensor
    compact: Tensor | None = None


def over_time(module: nn.Module, x: Tensor) -> Tensor:
    return module(x.flatten(0, 1)).unflatten(0, x.shape[:2])


def conv_norm_fire(x, conv, norm, neuron, *, before=None, after=None, pool=False, recompute=False):
    current = over_time(norm, over_time(conv, x.values))
    spikes = run_from_rest(neuron, current if before is None else current + before.values)
    if pool:
        spikes = F.max_pool2d(spikes.flatten(0, 1), 3, 2, 1).unflatten(0, spikes.shape[:2])
    return Activation(spikes if after is None else spikes + after.values)


def kernel_report(module, device):
    return "Neurons: the reference loop in plain PyTorch."
