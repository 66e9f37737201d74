import copy
import subprocess
import sys

import pytest
import torch
from spikingjelly.activation_based import functional, neuron, surrogate
from spikingjelly.activation_based.model import sew_resnet, spiking_resnet
from torch import nn

from prednext_lightning.backbones import SEWResNet, SpikingResNet
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, kernel_report, named_neurons
from prednext_lightning.neurons.unit import Activation, convolve
from tests.neurons.support import Leaky, assert_fused_is_reference, assert_same, kernels, outcome, randn

NODE = {"v_threshold": 0.5, "surrogate_function": surrogate.ATan(), "detach_reset": True}


def jelly(make, spiking_neuron=neuron.LIFNode, **options):
    model = make(spiking_neuron=spiking_neuron, **options)
    model.fc = nn.Identity()
    functional.set_step_mode(model, "m")
    return model.double()


@pytest.mark.parametrize(
    ("ours", "make", "options"),
    [(SEWResNet, sew_resnet.sew_resnet18, {"cnf": "ADD"}), (SpikingResNet, spiking_resnet.spiking_resnet18, {})],
)
def test_equals_spikingjelly_on_the_same_weights(ours, make, options):
    theirs, ours, clips = jelly(make, **options, **NODE), ours().double(), randn(2, 2, 3, 33, 32)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    expected = outcome(theirs, clips)
    assert expected["out"].any()
    assert_same(outcome(ours, clips), expected, 1e-8)


def test_depth_34_has_spikingjellys_tensors():
    with torch.device("meta"):
        ours = SEWResNet(34, neuron=PLIF())
        theirs = jelly(sew_resnet.sew_resnet34, neuron.ParametricLIFNode, cnf="ADD")
    shapes = [{name: each.shape for name, each in model.state_dict().items()} for model in (ours, theirs)]
    assert shapes[0] == shapes[1]


def test_our_neurons_work_in_spikingjellys_models():
    models = []
    for options in (NODE, {"spiking_neuron": LIF, "v_threshold": 0.5, "step_mode": "m"}):
        torch.manual_seed(0)
        models.append(jelly(spiking_resnet.spiking_resnet18, **options))
        functional.reset_net(models[-1])
    clips = randn(2, 2, 3, 16, 16)
    with torch.no_grad():
        assert torch.equal(models[1](clips), expected := models[0](clips))
    assert expected.any()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SEWResNet, {"depth": 34, "neuron": CLIF()}),
        (SEWResNet, {"stem": "cifar", "in_channels": 1, "neuron": IF()}),
        (SpikingResNet, {"neuron": PLIF(self_prediction=True)}),
    ],
)
def test_fused_and_recomputed_equal_the_reference(kind, options):
    torch.manual_seed(0)
    network, clips = kind(width=3, **options).double(), randn(3, 2, options.get("in_channels", 3), 19, 35)
    assert_fused_is_reference(network, clips, tolerance=1e-8)
    plain = outcome(network, clips)
    assert plain["out"].shape == (3, 2, network.out_features)
    network.recompute = True
    assert_same(outcome(network, clips.movedim(2, -1).contiguous().movedim(-1, 2)), plain)


@pytest.mark.parametrize("path", ["fused", "reference"])
def test_a_narrow_network_in_float32(path):
    """oneDNN's strided 1×1 convolution corrupts memory here, if it is used."""
    torch.manual_seed(0)
    network, clips = SEWResNet(width=4), randn(3, 2, 32, 32, 3).movedim(-1, 2)
    expected = outcome(copy.deepcopy(network).double(), clips, path=path)["grad layer2.0.downsample.0.weight"]
    assert_same(
        outcome(network, clips.float(), path=path)["grad layer2.0.downsample.0.weight"].double(), expected, 1e-2
    )


def test_an_unset_threshold_follows_the_stem():
    def thresholds(**options):
        return {each.v_threshold for each in named_neurons(SEWResNet(width=1, **options)).values()}

    template = PLIF()
    assert thresholds() == thresholds(neuron=template) == thresholds(neuron=CLIF()) == {0.5}
    assert thresholds(stem="cifar") == thresholds(neuron=IF(v_threshold=1)) == {template.v_threshold} == {1}


def test_each_layer_learns_its_own_time_constants():
    network = SEWResNet(width=1, neuron=PLIF(self_prediction=True))
    assert sum(each.ndim == 0 for each in network.parameters()) == 2 * 20


@pytest.mark.parametrize("template", [None, Leaky(), neuron.LIFNode(v_threshold=0.5)], ids=["ours", "own", "node"])
def test_a_clip_is_encoded_the_same_whatever_came_before(template):
    torch.manual_seed(0)
    network, a, b = SEWResNet(width=2, neuron=template).double(), randn(3, 2, 3, 32, 32, seed=1), randn(3, 2, 3, 32, 32)
    expected = network(b)
    assert expected.any()
    network(a)
    assert torch.equal(network(b), expected)
    with network.layer2[0].sn1.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        network(a)
    assert torch.equal(copy.deepcopy(network)(b), expected)
    assert torch.equal(network(b), expected)


def test_a_spikingjelly_node_equals_our_neuron_and_is_reported():
    ours, theirs = SEWResNet(width=2).double(), SEWResNet(width=2, neuron=neuron.LIFNode(**NODE)).double()
    theirs.load_state_dict(ours.state_dict())
    assert_same(outcome(theirs, randn(3, 2, 3, 32, 32)), outcome(ours, randn(3, 2, 3, 32, 32)), 1e-8)
    assert kernel_report(theirs, torch.device("cpu")) == "20 LIFNode: unfused, because it is not a built-in neuron"


@pytest.mark.parametrize("training", [True, False])
def test_a_subclass_runs_its_own_rule(training):
    class Silent(LIF):
        def fire(self, h, k):
            return 0 * h

    assert not SEWResNet(width=2, neuron=Silent()).train(training)(9 * torch.randn(2, 2, 3, 16, 16)).any()


@pytest.mark.parametrize("path", ["fused", "reference"])
def test_conversion_to_syncbatchnorm_with_as_many_clips_as_channels(path):
    network, clips = SEWResNet(width=4).double(), randn(3, 4, 3, 32, 32)
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(network))
    with kernels(path):
        assert torch.equal(converted(clips), network(clips))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SEWResNet(depth=50), "18 or 34"),
        (lambda: SEWResNet(width=0), "width"),
        (lambda: SEWResNet(stem="small"), "stem"),
        (lambda: SEWResNet(neuron=LIF), "such as LIF"),
        (lambda: SEWResNet(width=1)(torch.ones(2, 3, 8, 8)), r"\[T, B, 3, H, W\]"),
        (lambda: SEWResNet(width=1)(torch.ones(2, 3, 4, 8, 8)), r"\[T, B, 3, H, W\]"),
        (lambda: SEWResNet(width=1)(torch.ones(2, 2, 3, 8, 8, dtype=torch.uint8)), "float"),
        (lambda: SEWResNet(width=1)(torch.ones(1, 1, 3, 8, 8)), "larger batch"),
        (lambda: SEWResNet(width=1, neuron=nn.Flatten())(torch.ones(2, 2, 3, 8, 8)), "its input's shape"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_heavy_libraries_load_late():
    code = "import sys, prednext_lightning.backbones; print({'numba', 'triton', 'spikingjelly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_strided_convolution_of_one_column_in_bfloat16():
    """On CPUs with bfloat16 instructions, oneDNN's own weight gradient is garbage here."""
    conv, x = nn.Conv2d(8, 16, 3, 2, 1, bias=False), torch.ones(3, 4, 2, 1, 8, dtype=torch.uint8)
    with torch.autocast("cpu", torch.bfloat16):
        convolve(Activation(x.float().movedim(-1, 2), x), conv).sum().backward()
    assert (conv.weight.grad == torch.tensor([[0, 0, 0], [0, 12, 0], [0, 12, 0]])).all()
