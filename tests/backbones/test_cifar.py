"""CIFAR10Net and CIFAR10NetSeq, against the paper's descriptions written out with torch's own layers."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from prednext_lightning import specs
from prednext_lightning.backbones import CIFAR10Net, CIFAR10NetSeq, SEWResNet
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, named_neurons
from tests.neurons.support import assert_same, kernels, outcome, randn

NEURONS = [(kind, predicts) for kind in (IF, LIF, PLIF, CLIF) for predicts in (False, True)]


def written_out(network, clips):
    sequential = isinstance(network, CIFAR10NetSeq)
    x = clips.squeeze(-1) if sequential else clips
    for number, stage in enumerate(network.stages):
        for unit in stage:
            x, weight = x.flatten(0, 1), unit.conv.weight
            x = F.conv1d(x, weight.squeeze(2), padding=1) if sequential else F.conv2d(x, weight, padding=1)
            x = unit.sn(unit.bn(x).unflatten(0, clips.shape[:2]))
        if sequential or number < 2:
            x = (F.avg_pool1d if sequential else F.max_pool2d)(x.flatten(0, 1), 2).unflatten(0, clips.shape[:2])
    return network.dense.sn(network.dense.linear(x.movedim(2, -1).flatten(2)))


@pytest.mark.parametrize(("kind", "predicts"), NEURONS)
@pytest.mark.parametrize(("cls", "shape"), [(CIFAR10Net, (3, 2, 3, 32, 32)), (CIFAR10NetSeq, (6, 2, 3, 32, 1))])
def test_a_network_is_the_papers_with_each_neuron(cls, shape, kind, predicts):
    torch.manual_seed(0)
    network, clips = cls(3, kind(self_prediction=predicts, v_threshold=0.4)).double(), randn(*shape)
    # Each neuron's kernels take seconds to compile, and tests/neurons compares them all.
    ours = outcome(network, clips, path="fused" if kind is LIF and predicts else "reference")
    assert ours["out"].any()
    assert_same(ours, outcome(network, clips, path="reference", call=written_out))


def test_the_papers_sizes():
    with torch.device("meta"):
        static, sequential = CIFAR10Net(), CIFAR10NetSeq()
    shapes = [[tuple(p.shape[:2]) for p in each.parameters() if p.ndim > 1] for each in (static, sequential)]
    assert shapes[0] == [(128, 3), (256, 128), (256, 256), (512, 256), (512, 512), (512, 512), (512, 512 * 8 * 8)]
    assert shapes[1] == [(128, 3), *[(128, 128)] * 5, (256, 128 * 8)]


def test_ten_neurons_vote_for_each_class():
    head = CIFAR10Net(1, IF()).new_head(3)
    with torch.no_grad(), kernels("reference"):
        head.linear.weight.zero_()
        head.linear.bias.copy_(torch.tensor([1.0] * 10 + [0.5] * 4 + [0.0] * 16))
        assert head(torch.zeros(4, 1, 4)).tolist() == [[10, 2, 0]]


@pytest.mark.parametrize("cls", [CIFAR10Net, SEWResNet])
def test_a_repeated_image_meets_the_first_convolution_once(cls):
    torch.manual_seed(0)
    network, repeated = (
        cls(width=2, neuron=LIF(v_threshold=0.3)).double(),
        randn(1, 2, 3, 32, 32).expand(4, -1, -1, -1, -1),
    )
    outcomes, flops = [], []
    for clips in (repeated, repeated.contiguous()):
        outcomes.append(outcome(network, call=lambda network, clips=clips: network(clips)))
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            copy.deepcopy(network)(clips)
        flops.append(counter.get_total_flops())
    assert_same(*outcomes)
    first, side = next(network.parameters()), 32 if cls is CIFAR10Net else 16
    assert flops[1] - flops[0] == 3 * 2 * (2 * first.numel() * side**2)


def test_the_sequential_reset_is_soft_unless_it_is_given_and_a_checkpoint_keeps_it():
    for neuron, soft in (None, True), (PLIF(tau=3.0), True), (LIF(reset="hard"), False):
        network = CIFAR10NetSeq(2, neuron)
        for each in network, specs.build(specs.describe(network)):
            assert {(sn.soft_reset, sn.v_threshold) for sn in named_neurons(each).values()} == {(soft, 1)}


def test_another_size_is_refused():
    with pytest.raises(InputError, match=r"--data\.columns true"):
        CIFAR10NetSeq(2)(torch.zeros(2, 2, 3, 32, 32))
