"""A backbone as a file holds it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Provenance, load_weights
from prednext_lightning.neurons import named_neurons


@dataclass
class SavedBackbone:
    """A backbone's description and weights, the name of their source, and what they have learned from."""

    source: str
    spec: specs.Spec
    weights: Mapping[str, Tensor]
    provenance: Provenance

    def load_into(self, backbone: nn.Module) -> None:
        """Copy exactly these weights into `backbone`, or name the keys that do not fit."""
        if (
            '"torch.nn.ReLU"' in json.dumps(self.spec)
            and has_spikes(backbone)
            and not has_spikes(specs.build(self.spec))
        ):
            raise InputError(f"{self.source} was trained with ReLU, and its weights mean nothing to spiking neurons.")
        load_weights(backbone, self.weights, self.source)

    def needs_calibration(self, backbone: nn.Module) -> bool:
        """Whether these weights, once in `backbone`, mean nothing until they are converted."""
        return False

    def fingerprint(self) -> str:
        """A digest of the description and the weights, the same for a checkpoint and its export.

        Embedding files store it, so the recipe must never change.
        """
        digest = hashlib.sha256(json.dumps(self.spec, sort_keys=True).encode())
        for key in sorted(self.weights):
            digest.update(key.encode())
            digest.update(self.weights[key].flatten().contiguous().view(torch.uint8).numpy().data)
        return digest.hexdigest()


def has_spikes(backbone: nn.Module) -> bool:
    """Whether any of its neurons is something other than a ReLU."""
    return not all(isinstance(neuron, nn.ReLU) for neuron in named_neurons(backbone).values())
