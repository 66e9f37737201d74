import copy

import pytest
import torch
import torchmetrics
from jsonargparse import ArgumentParser
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from spikingjelly.activation_based.model.spikformer import Spikformer
from torch import nn

from prednext_lightning import specs
from prednext_lightning.backbones import SpikingJellyBackbone
from prednext_lightning.errors import InputError
from tests.neurons.support import assert_same, outcome, randn

MODELS = "spikingjelly.activation_based.model"
SMALL = {"embed_dims": 16, "depths": 1, "num_heads": 2}
NODE = {"v_threshold": 0.5, "surrogate_function": surrogate.ATan(), "detach_reset": True}


class Small(nn.Sequential):
    """A user's model of SpikingJelly's layers, left in single-step mode."""

    def __init__(self):
        conv, norm, pool = layer.Conv2d(3, 4, 3), layer.BatchNorm2d(4), layer.AdaptiveAvgPool2d(1)
        super().__init__(conv, norm, neuron.LIFNode(**NODE), pool, layer.Flatten(), layer.Linear(4, 2))


def test_a_spikformer_gives_the_features_that_it_gives_at_home():
    theirs, clips = Spikformer(**SMALL, spiking_neuron=neuron.LIFNode, **NODE).double(), randn(3, 2, 3, 32, 32)
    theirs.head = nn.Identity()
    ours = SpikingJellyBackbone(f"{MODELS}.spikformer.Spikformer", SMALL).double()
    ours.model.load_state_dict(theirs.state_dict())
    actual = {name.replace("model.", ""): each for name, each in outcome(ours, clips).items()}
    assert actual["out"].any()
    assert_same(actual, outcome(theirs, clips), 1e-8)


def test_state_is_reset_for_each_clip_and_metrics_are_left_alone():
    home, ours, clips = Small().double(), SpikingJellyBackbone(f"{__name__}.Small").double(), randn(3, 4, 3, 6, 6)
    functional.set_step_mode(home, "m")
    home[-1] = nn.Identity()
    ours.model.load_state_dict(home.state_dict())
    assert list(ours.model.state_dict()) == list(home.state_dict())
    owner = nn.ModuleList([ours, metric := torchmetrics.SumMetric()])
    metric.update(3.0)
    expected = home(clips)
    for _ in range(2):
        assert torch.equal(owner[0](clips), expected)
    assert metric.compute() == 3
    # As many clips as channels: SpikingJelly's own layer would now normalise the wrong axis.
    assert torch.equal(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(ours))(clips), expected)


YAML = {
    "own neuron": """
        class_path: prednext_lightning.backbones.SEWResNet
        init_args: {width: 2, neuron: {class_path: tests.neurons.support.Leaky, init_args: {threshold: 0.4}}}
    """,
    "self-prediction": """
        class_path: prednext_lightning.backbones.SpikingResNet
        init_args: {width: 2, neuron: {class_path: PLIF, init_args: {self_prediction: true, tau: 1.5}}}
    """,
    "node": """
        class_path: prednext_lightning.backbones.SEWResNet
        init_args:
          width: 2
          neuron:
            class_path: spikingjelly.activation_based.neuron.IFNode
            init_args:
              v_threshold: 0.5
              surrogate_function: {class_path: spikingjelly.activation_based.surrogate.ATan, init_args: {alpha: 2.0}}
    """,
    "node with its default surrogate": """
        class_path: prednext_lightning.backbones.SEWResNet
        init_args:
          width: 2
          neuron: {class_path: spikingjelly.activation_based.neuron.LIFNode, init_args: {v_threshold: 0.5}}
    """,
    "vgg": f"""
        class_path: SpikingJellyBackbone
        init_args:
          model: {MODELS}.spiking_vgg.SpikingVGG
          arguments: {{cfg: [4, M, 6], batch_norm: true, init_weights: false}}
          features: features
    """,
    "spikformer": f"""
        class_path: SpikingJellyBackbone
        init_args:
          model: {MODELS}.spikformer.spikformer_ti
          neuron: {{class_path: CLIF}}
    """,
}


@pytest.mark.parametrize("name", YAML)
def test_built_from_yaml_and_again_from_its_description(name):
    torch.manual_seed(0)
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--backbone", type=nn.Module)
    backbone = parser.instantiate(parser.parse_string("backbone:" + YAML[name])).backbone.double()
    rebuilt, clips = specs.build(specs.describe(backbone)).double(), randn(2, 2, 3, 32, 32)
    rebuilt.load_state_dict(backbone.state_dict())
    expected = outcome(backbone, clips)
    assert expected["out"].shape == (2, 2, backbone.out_features) and expected["out"].any()
    assert_same(outcome(rebuilt, clips), expected, 0)


def test_a_model_that_averages_over_time_is_cut_before_it_does():
    name, clips = f"{MODELS}.spike_driven_transformer.SpikeDrivenTransformer", torch.randn(2, 2, 3, 32, 32)
    with pytest.raises(InputError, match=r"keeps the time axis .*head_lif"):
        SpikingJellyBackbone(name, SMALL)(clips)
    assert outcome(SpikingJellyBackbone(name, SMALL, features="head_lif"), clips)["out"].shape == (2, 2, 16)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("math.sqrt", {}, "neither"),
        (f"{MODELS}.sew_resnet.deepcopy", {}, "neither"),
        (f"{MODELS}.nothing", {}, "Cannot import"),
        (f"{MODELS}.spikformer.Spikformer", {"arguments": SMALL | {"tau": 3.0}}, "belong in `neuron`"),
        (f"{MODELS}.spikformer.Spikformer", {"arguments": SMALL, "features": "stem"}, "patch_embed, blocks"),
        (f"{__name__}.Small", {"neuron": nn.ReLU()}, "takes no `spiking_neuron`"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        SpikingJellyBackbone(model, **options)
