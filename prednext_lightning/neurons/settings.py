"""A setting that is changed on a built neuron, such as its threshold, travels in the state dict as a weight does."""

import json
from typing import Any

import torch
from torch import Tensor, nn

from prednext_lightning.specs import plain_attributes

KEY = "changed_settings"


def keep_settings(neuron: nn.Module) -> dict[str, Any]:
    """Store what differs from the settings as built. The caller fills those into the dictionary that is returned."""
    neuron.register_state_dict_post_hook(_store)
    neuron.register_load_state_dict_pre_hook(_restore)
    return vars(neuron).setdefault("_as_built", {})


def _store(neuron: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    now = plain_attributes(neuron)
    if changed := {
        name: (built, now[name]) for name, built in neuron._as_built.items() if now.get(name, built) != built
    }:
        state[prefix + KEY] = torch.tensor(list(json.dumps(changed).encode()), dtype=torch.uint8)


def _restore(neuron: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if prefix + KEY in state:
        now = plain_attributes(neuron)
        for name, (built, value) in json.loads(bytes(state.pop(prefix + KEY).tolist())).items():
            if name in now and now[name] == built:  # Any other value is this user's own choice.
                setattr(neuron, name, value)
