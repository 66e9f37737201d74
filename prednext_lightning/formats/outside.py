"""ResNet state dicts of other projects: SpikingJelly, the SEW ResNet authors, torchvision and timm."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from prednext_lightning.errors import InputError, first_names
from prednext_lightning.formats.checkpoints import Provenance, load_weights
from prednext_lightning.formats.saved_backbone import SavedBackbone
from prednext_lightning.neurons import named_neurons
from prednext_lightning.specs import uncompiled

log = logging.getLogger(__name__)

# The SEW authors wrap each convolution with its BatchNorm in a container.
_AUTHORS_KEYS = {
    r"\.conv(\d)\.module\.0\.": r".conv\1.",
    r"\.conv(\d)\.module\.1\.": r".bn\1.",
    r"\.downsample\.0\.module\.": ".downsample.",
}


@dataclass
class OutsideBackbone(SavedBackbone):
    """Weights that may come from a network with other neurons, or with none."""

    left_out: list[str]

    def load_into(self, backbone: nn.Module) -> None:
        neurons = tuple(f"{name}." for name in named_neurons(backbone))
        initial = {
            key: value
            for key, value in backbone.state_dict().items()
            if key not in self.weights and (key.startswith(neurons) or key.endswith(".num_batches_tracked"))
        }
        load_weights(backbone, {**initial, **self.weights}, self.source)
        left_out = f", and left out {first_names(self.left_out)}" if self.left_out else ""
        kept = (
            f" {len(initial)} that it lacks ({first_names(list(initial))}) keep their initial values."
            if initial
            else ""
        )
        log.info("Took %d tensors from %s%s.%s", len(self.weights), self.source, left_out, kept)


def read_resnet(contents: Any, source: str) -> OutsideBackbone:
    """The SEW ResNet that has the layers of this state dict, which may be wrapped as training scripts save it."""
    state = contents if isinstance(contents, Mapping) else {}
    state = next((state[key] for key in ("model", "state_dict") if isinstance(state.get(key), Mapping)), state)
    named = ((uncompiled(str(key)).removeprefix("module."), value) for key, value in state.items())
    tensors = {key: value for key, value in named if isinstance(value, Tensor)}
    weights = {_our_key(key): value for key, value in tensors.items() if not key.startswith("fc.")}
    if not {"conv1.weight", "layer4.1.conv2.weight"} <= weights.keys() or "layer1.0.conv3.weight" in weights:
        raise InputError(
            f"{source} is neither a checkpoint of this package nor the state dict of a ResNet-18 or -34. "
            f"Its keys are: {first_names(list(map(str, state))) or 'none'}."
        )
    width, channels, kernel, _ = weights["conv1.weight"].shape
    arguments: dict[str, Any] = {
        "depth": 34 if "layer1.2.conv1.weight" in weights else 18,
        "width": width,
        "in_channels": channels,
        "stem": "cifar" if kernel == 3 else "standard",
    }
    if "layer1.0.conv1.module.0.weight" in tensors:
        arguments["neuron"] = {"class_path": "prednext_lightning.neurons.IF", "init_args": {"v_threshold": 1.0}}
    elif "sn1.w" in weights:
        arguments["neuron"] = {"class_path": "prednext_lightning.neurons.PLIF", "init_args": {}}
    spec = {"class_path": "prednext_lightning.backbones.SEWResNet", "init_args": arguments}
    left_out = [key for key in tensors if key.startswith("fc.")]
    return OutsideBackbone(source, spec, weights, Provenance(history=[{"weights": source}]), left_out)


def _our_key(key: str) -> str:
    for theirs, ours in _AUTHORS_KEYS.items():
        key = re.sub(theirs, ours, key)
    return key
