import pickle

import pytest
import torch
from spikingjelly.activation_based import neuron as jelly
from torch import nn

from prednext_lightning.backbones import (
    CIFAR10Net,
    CIFAR10NetSeq,
    ConvertedResNet,
    SEWResNet,
    SpikingJellyBackbone,
    SpikingResNet,
    TwoStream,
)
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, RoundingIF, streaming
from prednext_lightning.neurons.base import State
from prednext_lightning.neurons.kernels import ops
from tests.toy import firing


class Adaptive(LIF):
    def step(self, x, state, k):
        spikes, after = super().step(x - state.c, state, k)
        return spikes, State(after.v, after.p, 0.9 * state.c + spikes)


NETWORKS = {
    "SEW": lambda: SEWResNet(width=2),
    "Spiking": lambda: SpikingResNet(width=2, neuron=PLIF(self_prediction=True)),
    "difference": lambda: SEWResNet(width=2, input="difference"),
    "both": lambda: SEWResNet(width=2, input="both"),
    "converted": lambda: ConvertedResNet(width=2),
    "two streams": lambda: TwoStream(width=2, every=3),
    "CIFAR": lambda: CIFAR10Net(width=2, neuron=LIF(v_threshold=0.2)),
    "columns": lambda: CIFAR10NetSeq(width=4, neuron=LIF(reset="hard", v_threshold=0.2)),
    "own rule": lambda: SEWResNet(width=2, neuron=Adaptive()),
    "ReLU": lambda: SEWResNet(width=2, neuron=nn.ReLU()),
    "their neuron": lambda: SEWResNet(width=2, neuron=jelly.LIFNode(v_threshold=0.5)),
    "their model": lambda: SpikingJellyBackbone(
        "spikingjelly.activation_based.model.sew_resnet.sew_resnet18", {"cnf": "ADD"}
    ),
}


def steps(network, frames, state=None, **options):
    outputs = []
    for frame in frames:
        output, state = streaming.step(network, frame, state, **options)
        outputs.append(output)
    return torch.stack(outputs), state


@pytest.mark.parametrize("name", NETWORKS)
def test_steps_equal_a_whole_clip(name):
    torch.manual_seed(0)
    clips = torch.randn(5, 2, 3, 32, 1 if name == "columns" else 32, dtype=torch.float64)
    network = firing(NETWORKS[name]().double(), clips)
    with torch.no_grad():
        whole = network(clips)
    assert whole[-1].any()
    for plain in False, True:
        outputs, _ = steps(network, clips, plain=plain)
        torch.testing.assert_close(outputs[len(clips) - len(whole) :], whole)
        assert not outputs[: len(clips) - len(whole)].any()


@pytest.mark.parametrize("neuron", [IF(), LIF(levels=4), CLIF(self_prediction=True), RoundingIF()], ids=repr)
def test_a_neuron_goes_on_in_its_kernel(neuron, monkeypatch):
    x, calls, advance = torch.randn(7, 3, 5, 11, 13), [], ops.advance
    whole = neuron(x)
    steps(neuron, x[:1])
    monkeypatch.setattr(ops, "advance", lambda *given: calls.append(1) or advance(*given))
    assert torch.equal(steps(neuron, x)[0], whole) and len(calls) == len(x)


def test_the_state_is_all_there_is():
    torch.manual_seed(0)
    clips = torch.randn(6, 2, 3, 32, 32)
    network = firing(SEWResNet(width=8, input="difference"), clips).train()
    whole, (_, middle) = steps(network, clips)[0], steps(network, clips[:3])
    network.step(torch.randn(1, 3, 16, 16))  # another stream
    for state in middle, middle, pickle.loads(pickle.dumps(middle)):
        assert torch.equal(steps(network, clips[3:], state)[0], whole[3:])
    assert network.training
    with torch.no_grad():
        assert (network.eval()(clips) != whole[1:]).float().mean() < 0.2
    restarted = {key: torch.stack([value[0], 0 * value[1]]) for key, value in middle.items()}
    outputs = steps(network, torch.stack([clips[3:, 0], clips[:3, 1]], 1), restarted)[0]
    assert torch.equal(outputs[:, 0], whole[3:, 0]) and torch.equal(outputs[:, 1], whole[:3, 1])


def test_what_cannot_stream_is_refused():
    class Summing(nn.Module):
        def forward(self, x):
            return (x.cumsum(0) > 1).float()

    network, frame = SEWResNet(width=2), torch.randn(2, 3, 16, 16)
    with pytest.raises(InputError, match="Summing cannot take one frame at a time"):
        SEWResNet(width=2, neuron=Summing()).step(frame)
    with pytest.raises(InputError, match="state=None"):
        network.step(frame[:1], network.step(frame)[1])
    with pytest.raises(InputError, match="one frame of each stream"):
        network.step(frame[None])
