"""Small ReLU ResNets whose weights and statistics look trained."""

import torch
import torch.nn.functional as F
from torch import nn

from prednext_lightning.backbones import ConvertedResNet


def scenes(clips=16, frames=4, size=32, seed=0):
    """Smooth pictures that change a little from frame to frame."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.randn(clips, 3, 3, 3, generator=generator) + 0.2 * torch.randn(
        frames, clips, 3, 3, 3, generator=generator
    )
    return F.interpolate(coarse.flatten(0, 1), size, mode="bilinear").unflatten(0, (frames, clips))


def relu_weights(depth=18, width=4):
    torch.manual_seed(0)
    network = ConvertedResNet(depth, width, nn.ReLU())
    for name, norm in network.named_modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            # With a large gain at each block's end, a deep random network is chaotic.
            norm.weight.data.uniform_(1, 2).mul_(0.01 if name.endswith(".bn3" if depth == 50 else ".bn2") else 0.05)
            norm.bias.data.uniform_(-0.5, 0.5).mul_(norm.weight.data)
            # The network evaluates its BatchNorm, so each one takes its statistics here.
            norm.register_forward_pre_hook(_settle)
    network(scenes())
    return {key: value for key, value in network.state_dict().items() if not key.endswith(("worth", "gain", "_for"))}


def _settle(norm, inputs):
    norm.running_var, norm.running_mean = torch.var_mean(inputs[0].detach(), (0, 2, 3))
