"""ResNet state dicts of other projects: SpikingJelly, the SEW ResNet authors, torchvision and timm."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, override

import torch
from torch import Tensor, nn

from prednext_lightning.backbones.base import MEAN, STD
from prednext_lightning.backbones.conversion import fitted_to_stem, spiking_parts
from prednext_lightning.backbones.converted import ConvertedResNet
from prednext_lightning.backbones.two_stream import TwoStream
from prednext_lightning.errors import InputError, first_names
from prednext_lightning.formats.activation import odds_of_relu
from prednext_lightning.formats.checkpoints import Provenance, load_weights
from prednext_lightning.formats.saved_backbone import SavedBackbone, has_spikes
from prednext_lightning.neurons import named_neurons
from prednext_lightning.specs import Spec, uncompiled, unwrapped

log = logging.getLogger(__name__)

# The SEW authors wrap each convolution with its BatchNorm in a container.
_AUTHORS_KEYS = {
    r"\.conv(\d)\.module\.0\.": r".conv\1.",
    r"\.conv(\d)\.module\.1\.": r".bn\1.",
    r"\.downsample\.0\.module\.": ".downsample.",
}


# From our frames to those that ImageNet's networks were trained on.
_IMAGENET_MEAN, _IMAGENET_STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_SURELY_RELU = 1.5  # Below these odds, a backbone that the user names settles what the weights are.


@dataclass
class OutsideBackbone(SavedBackbone):
    """Weights that may come from a network with other neurons, or with none."""

    left_out: list[str]
    odds_of_relu: float

    @override
    def needs_calibration(self, backbone: nn.Module) -> bool:
        return bool(spiking_parts(backbone))

    @override
    def load_into(self, backbone: nn.Module) -> None:
        network = unwrapped(backbone)
        streams = list(network.children()) if isinstance(network, TwoStream) else [backbone]
        # A stream of another kind, beside a converted one, keeps its own weights.
        for stream in [each for each in streams if isinstance(each, ConvertedResNet)] or streams:
            initial = self._load_one(stream)
        left_out = f", and left out {first_names(self.left_out)}" if self.left_out else ""
        kept = f" {len(initial)} that it lacks ({first_names(initial)}) keep their initial values." if initial else ""
        log.info("Took %d tensors from %s%s.%s", len(self.weights), self.source, left_out, kept)
        if self.odds_of_relu and not spiking_parts(backbone) and has_spikes(backbone):
            log.info("They are taken for a spiking network's. For a ReLU one's, add --model.backbone ConvertedResNet.")

    def _load_one(self, backbone: nn.Module) -> list[str]:
        """The keys that keep their initial values."""
        weights = self.weights
        if isinstance(network := unwrapped(backbone), ConvertedResNet):
            weights = fitted_to_stem(
                weights, network.input, STD / _IMAGENET_STD, (MEAN - _IMAGENET_MEAN) / _IMAGENET_STD
            )
        elif self.odds_of_relu > _SURELY_RELU and has_spikes(backbone):
            raise InputError(
                f"{self.source} was trained with ReLU, and its weights mean nothing to a {type(network).__name__}'s "
                "neurons. Leave out --model.backbone, and it is converted; or let it teach this network, as the "
                "teacher of Distillation."
            )
        neurons = tuple(f"{name}." for name in named_neurons(backbone))
        lacking = {key: value for key, value in backbone.state_dict().items() if uncompiled(key) not in weights}
        initial = {
            key: value
            for key, value in lacking.items()
            if uncompiled(key).startswith(neurons) or key.endswith(("_tracked", "converted_for"))
        }
        scales = {
            key: torch.ones_like(value) for key, value in lacking.items() if key.endswith(("worth", "shortcut_gain"))
        }
        load_weights(backbone, {**initial, **scales, **weights}, self.source)
        return [key for key in initial if key != "converted_for"]


def read_resnet(contents: Any, source: str) -> OutsideBackbone:
    """The ResNet that has the layers of this state dict, which may be wrapped as training scripts save it."""
    state = contents if isinstance(contents, Mapping) else {}
    state = next((state[key] for key in ("model", "state_dict") if isinstance(state.get(key), Mapping)), state)
    named = ((uncompiled(str(key)).removeprefix("module."), value) for key, value in state.items())
    tensors = {key: value for key, value in named if isinstance(value, Tensor)}
    weights = {_our_key(key): value for key, value in tensors.items() if not key.startswith("fc.")}
    if not {"conv1.weight", "layer4.1.conv2.weight"} <= weights.keys():
        raise InputError(
            f"{source} is neither a checkpoint of this package nor the state dict of a ResNet-18, -34 or -50. "
            f"Its keys are: {first_names(list(map(str, state))) or 'none'}."
        )
    if "worth" in weights:
        raise InputError(f"{source} is a converted network's bare state dict. Give its checkpoint, or its export.")
    width, channels, kernel, _ = weights["conv1.weight"].shape
    depth = 50 if "layer1.0.conv3.weight" in weights else 34 if "layer1.2.conv1.weight" in weights else 18
    arguments: dict[str, Any] = {"depth": depth, "width": width, "in_channels": channels}
    if "layer1.0.conv1.module.0.weight" in tensors:
        odds, arguments["neuron"] = 0.0, _spec("neurons.IF", v_threshold=1.0)
    elif "sn1.w" in weights:
        odds, arguments["neuron"] = 0.0, _spec("neurons.PLIF")
    else:
        odds = math.inf if source.startswith("timm/") else odds_of_relu(weights)
    if odds > 1 and kernel == 7:
        spec = _spec("backbones.ConvertedResNet", **arguments, neuron=_spec("neurons.RoundingIF"))
    elif odds > 1 or depth == 50:
        raise InputError(f"{source} cannot be used: a ReLU ResNet needs a 7×7 stem, and a spiking one 18 or 34 layers.")
    else:
        spec = _spec("backbones.SEWResNet", **arguments, stem="cifar" if kernel == 3 else "standard")
    left_out = [key for key in tensors if key.startswith("fc.")]
    return OutsideBackbone(source, spec, weights, Provenance(history=[{"weights": source}]), left_out, odds)


def _spec(name: str, **arguments: Any) -> Spec:
    return {"class_path": f"prednext_lightning.{name}", "init_args": arguments}


def _our_key(key: str) -> str:
    for theirs, ours in _AUTHORS_KEYS.items():
        key = re.sub(theirs, ours, key)
    return key
