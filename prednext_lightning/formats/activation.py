"""Whether a ResNet's weights were trained with ReLU or with spikes. Their keys do not say, but their statistics do.

A BatchNorm's gain and bias imply the mean output of whatever follows it. The next convolution turns that into the mean
that the next BatchNorm has stored, and only the true activation predicts that one well.
"""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

_NORMAL = math.sqrt(2) * torch.erfinv(torch.linspace(-1, 1, 129)[1::2])[:, None]  # 64 quantiles
# How often each tap of a 3×3 kernel meets no padding, for each size that the map may have had.
_INSIDE = torch.tensor([[1 - 1 / side, 1, 1 - 1 / side] for side in (2, 4, 8, 16, 64)])


def odds_of_relu(weights: Mapping[str, Tensor]) -> float:
    """How many times smaller ReLU's error is than that of the best usual neuron. It is 0 for untrained statistics."""
    blocks = [key.removesuffix("conv2.weight") for key in weights if re.fullmatch(r"layer\d\.\d+\.conv2\.weight", key)]
    needed = ("bn1.weight", "bn1.bias", "bn2.running_mean")
    if not all(block + key in weights for block in blocks for key in needed):
        return 0.0
    if not all(weights[f"{block}bn2.running_mean"].any() for block in blocks):
        return 0.0
    neurons = [partial(_firing_rate, threshold=threshold, leak=leak) for threshold in (0.5, 1) for leak in (0, 0.5)]
    return min(_error(weights, blocks, neuron) for neuron in neurons) / _error(weights, blocks, torch.relu)


def _error(weights: Mapping[str, Tensor], blocks: list[str], activation: Callable[[Tensor], Tensor]) -> float:
    """The median relative error of the stored means, over the earlier blocks. Later ones are far from Gaussian."""
    errors = []
    for block in sorted(blocks)[: len(blocks) // 2]:
        gain, bias, conv, stored = (
            weights[block + key].float() for key in ("bn1.weight", "bn1.bias", "conv2.weight", "bn2.running_mean")
        )
        predicted = torch.einsum("oihw,i,sh,sw->so", conv, activation(gain * _NORMAL + bias).mean(0), _INSIDE, _INSIDE)
        errors.append((predicted - stored).norm(dim=1).min() / stored.norm())
    return torch.stack(errors).median().item()


def _firing_rate(current: Tensor, threshold: float, leak: float) -> Tensor:
    """Of an IF or a LIF neuron with a hard reset, over four steps of a constant input."""
    v, spikes = torch.zeros_like(current), []
    for _ in range(4):
        v = v + (leak * (current - v) if leak else current)
        spikes.append(v >= threshold)
        v = v * ~spikes[-1]
    return torch.stack(spikes).float().mean(0)
