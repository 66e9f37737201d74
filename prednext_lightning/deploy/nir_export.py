"""A model as a graph of the Neuromorphic Intermediate Representation, once SpikingJelly has agreed with it."""

import copy
import io
import json
from typing import Any

import nir
import numpy as np
import torch
from spikingjelly.activation_based.nir_exchange import import_from_nir
from torch import nn

from prednext_lightning.backbones import CIFAR10Net, CIFAR10NetSeq, SEWResNet, SpikingResNet
from prednext_lightning.backbones.base import MEAN, STD
from prednext_lightning.backbones.cifar import VotingHead
from prednext_lightning.deploy.nir_graph import DT, Builder, Signal, obstacles
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.formats.checkpoints import KEY

_STEPS = 4


def as_nir(model: Portable) -> bytes:
    """The file. Its output at each step is the features or, with a head, the logits, whose mean is a clip's."""
    networks = nn.ModuleDict({"backbone": model.backbone} | ({"head": model.head} if model.head else {}))
    reasons = obstacles(networks)
    if type(model.backbone) not in _WALKS:
        known = ", ".join(each.__name__ for each in _WALKS)
        reasons.append(f"{type(model.backbone).__name__} (it takes {known})")
    elif vars(model.backbone).get("input", "rgb") != "rgb":
        reasons.append("frame differences")
    if reasons:
        raise InputError(f"The NIR export cannot express {'; '.join(reasons)}. Export to ONNX instead.")
    _check(copy.deepcopy(model))
    return _file(model, np.float32)


def _check(model: Portable) -> None:
    """The same graph in float64, where rounding flips no spike."""
    frames = model.normalised(model.trial_pixels(_STEPS, 2).double()).contiguous()
    graph = nir.read(io.BytesIO(_file(model, np.float64)))
    reading, state, found = import_from_nir(graph, DT, dtype=torch.float64).double(), None, []
    with torch.no_grad():
        for frame in frames:
            output, state = reading(frame) if state is None else reading(frame, state)
            found.append(output)
        expected = model.backbone.double()(frames)
        if model.head is not None:
            expected = model.head.double()(expected if isinstance(model.head, VotingHead) else expected.mean(dim=0))
    ours = torch.stack(found) if model.head is None else torch.stack(found).mean(dim=0)
    if not torch.allclose(ours, expected, atol=1e-6):
        raise TrainingError("SpikingJelly's reading of the NIR graph differs from the model, so nothing was written.")


def _file(model: Portable, dtype: Any) -> bytes:
    graph = Builder(model.frame_shape, dtype)
    x = _WALKS[type(model.backbone)](graph, model.backbone, graph.input)
    if isinstance(head := model.head, VotingHead):
        x = graph.neuron("head.sn", head.sn, graph.affine("head.linear", head.linear.weight, head.linear.bias, x))
        voters = torch.eye(len(model.classes)).repeat_interleave(x.shape[0] // len(model.classes), dim=1)
        x = graph.affine("head.votes", voters, torch.zeros(len(voters)), x)
    elif head is not None:
        x = graph.affine("head", head.weight, head.bias, x)
    scaling = {} if model.counts_events else {"mean": MEAN, "std": STD}
    file = io.BytesIO()
    nir.write(file, graph.finished(x, {KEY: json.dumps(model.description() | scaling | {"dt": DT})}))
    return file.getvalue()


def _resnet(graph: Builder, network: Any, x: Signal) -> Signal:
    x = graph.neuron("sn1", network.sn1, graph.convolution("conv1", network.conv1, network.bn1, x))
    if network.stem != "cifar":
        x = graph.max_pool("pool", x, 3, 2, 1)
    for name, block in network.named_modules():
        if not isinstance(block, network.block):
            continue
        branch = graph.neuron(f"{name}.sn1", block.sn1, graph.convolution(f"{name}.conv1", block.conv1, block.bn1, x))
        branch = graph.convolution(f"{name}.conv2", block.conv2, block.bn2, branch)
        if block.downsample is not None:
            conv, norm = block.downsample
            x = graph.convolution(f"{name}.downsample", conv, norm, x, stride=2)
        if isinstance(network, SpikingResNet):
            x = graph.neuron(f"{name}.sn2", block.sn2, branch.plus(x))
            continue
        if block.downsample is not None:
            x = graph.neuron(f"{name}.downsample_sn", block.downsample_sn, x)
        x = graph.neuron(f"{name}.sn2", block.sn2, branch).plus(x)
    return graph.flatten("features", graph.mean_pool("mean", x, x.shape[1:], x.shape[1:]))


def _plain_net(graph: Builder, network: Any, x: Signal) -> Signal:
    """The sequential network turns its columns into rows. Here its kernels are turned instead."""
    by_column = isinstance(network, CIFAR10NetSeq)
    for number, stage in enumerate(network.stages):
        if number and not by_column:
            x = graph.max_pool(f"pool{number}", x, 2, 2, 0)
        for place, unit in enumerate(stage):
            name = f"stages.{number}.{place}"
            x = graph.convolution(f"{name}.conv", unit.conv, unit.bn, x, turned=by_column)
            x = graph.neuron(f"{name}.sn", unit.sn, x)
        if by_column:
            x = graph.mean_pool(f"pool{number}", x, (2, 1), (2, 1))
    linear = network.dense.linear
    channels_first = linear.weight.unflatten(1, (-1, x.shape[0])).transpose(1, 2).flatten(1)
    x = graph.affine("dense.linear", channels_first, linear.bias, graph.flatten("flat", x))
    return graph.neuron("dense.sn", network.dense.sn, x)


_WALKS: dict[type, Any] = {
    SEWResNet: _resnet,
    SpikingResNet: _resnet,
    CIFAR10Net: _plain_net,
    CIFAR10NetSeq: _plain_net,
}
