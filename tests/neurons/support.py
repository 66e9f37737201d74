"""What the tests of neurons and backbones share."""

import copy
import os
from contextlib import contextmanager
from unittest import mock

import torch
from torch import nn

from prednext_lightning.neurons import LIF, Activation, BatchNorm, conv_norm_fire


@contextmanager
def kernels(choice):
    with mock.patch.dict(os.environ, PREDNEXT_KERNELS=choice):
        yield


def randn(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def outcome(module, *inputs, path="fused", call=lambda module, *inputs: module(*inputs)):
    """The output, every gradient and every buffer after one forward and backward pass of a copy of `module`."""
    module = copy.deepcopy(module)
    inputs = [each.detach().requires_grad_() for each in inputs]
    with kernels(path):
        out = call(module, *inputs)
        out.backward(randn(*out.shape, seed=1).to(out))
    gradients = {f"grad {name}": each.grad for name, each in (*enumerate(inputs), *module.named_parameters())}
    assert all(each is not None for each in gradients.values())
    return {"out": out.detach(), **gradients, **dict(module.named_buffers())}


def assert_same(actual, expected, tolerance=1e-9):
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_fused_is_reference(module, *inputs, tolerance=1e-9, **options):
    assert_same(outcome(module, *inputs, **options), outcome(module, *inputs, path="reference", **options), tolerance)


class Layers(nn.Module):
    """Two layers, so that the second gets uint8 spikes, with one of the things that can follow a neuron."""

    def __init__(self, neuron=None, channels=3, follow=None, recompute=False, **norm):
        super().__init__()
        torch.manual_seed(0)
        self.follow, self.recompute = follow, recompute
        self.convs = nn.ModuleList(nn.Conv2d(inputs, channels, 3, padding=1, bias=False) for inputs in (2, channels))
        self.norms = nn.ModuleList(BatchNorm(channels, **norm) for _ in range(2))
        self.neurons = nn.ModuleList(copy.deepcopy(neuron or LIF(v_threshold=0.5)) for _ in range(2))
        for parameter in self.norms.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)

    def forward(self, clips):
        first, second = zip(self.convs, self.norms, self.neurons, strict=True)
        x = conv_norm_fire(Activation(clips), *first, recompute=self.recompute)
        options = {
            None: {},
            "pool": {"pool": True},
            "before": {"before": x},
            "after": {"after": x},
            "real before": {"before": Activation(x.values * 0.3)},
            "real after": {"after": Activation(x.values * 0.3)},
        }
        return conv_norm_fire(x, *second, recompute=self.recompute, **options[self.follow]).values


class Leaky(nn.Module):
    """A user's neuron as people write them: with state, a `reset`, a parameter and a `view`."""

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        self.threshold, self.decay, self.v = threshold, nn.Parameter(torch.tensor(0.5)), 0.0

    def reset(self):
        self.v = 0.0

    def forward(self, x):
        spikes = []
        for current in x.view(len(x), -1):
            self.v = self.decay * self.v + current
            smooth = torch.sigmoid(4 * (self.v - self.threshold))
            spikes.append((self.v >= self.threshold).to(x.dtype) + (smooth - smooth.detach()))
            self.v = self.v * (1 - spikes[-1].detach())
        return torch.stack(spikes).view(x.shape)
