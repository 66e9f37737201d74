"""Any of SpikingJelly's multi-step models as a backbone."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NoReturn

from torch import Tensor, nn

from prednext_lightning.backbones.base import VIDEO_THRESHOLD, Backbone
from prednext_lightning.errors import InputError
from prednext_lightning.neurons.foreign import adopt, run_from_rest
from prednext_lightning.neurons.template import AnyNeuron, copy_neuron, named_neurons, own_template

_MODELS = "spikingjelly.activation_based.model."


class SpikingJellyBackbone(Backbone):
    """A SpikingJelly model, cut before its classifier: `[T, B, C, H, W]` to `[T, B, D]`.

    Each call starts from rest, and its BatchNorms are synchronised across ranks.
    """

    def __init__(
        self,
        model: str,
        arguments: dict[str, Any] | None = None,
        neuron: AnyNeuron | None = None,
        features: str | None = None,
        out_features: int | None = None,
    ) -> None:
        """
        Args:
            model: The dotted name of a function in `spikingjelly.activation_based.model`, or of a module's class.
            arguments: What to call it with, other than `spiking_neuron`.
            neuron: A template, copied for each layer if the model takes `spiking_neuron`. Unset, it is LIF.
            features: The submodule whose output `[T, B, D, ...]`, averaged over space, is the features. What is
                registered after it is dropped. Unset, they are the input of the model's last Linear.
            out_features: `D`, where it is not the width of the last convolution or Linear that is kept.
        """
        super().__init__()
        self.model = adopt(_build(model, arguments or {}, own_template(self, neuron, self.neuron_defaults)))
        width = None
        if features is None:
            features, classifier = _last(self.model, nn.Linear)
            width = classifier.in_features
            self.model.set_submodule(features, nn.Identity())
        _cut_after(self.model, features)
        if out_features is None and width is None:
            _, layer = _last(self.model, (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d))
            width = layer.out_features if isinstance(layer, nn.Linear) else layer.out_channels
        self.features, self.out_features = features, int(out_features or width or 0)

    def forward(self, clips: Tensor) -> Tensor:
        if clips.ndim != 5:
            raise InputError(f"The backbone takes clips [T, B, C, H, W], not {list(clips.shape)}.")
        try:
            run_from_rest(self.model, clips.contiguous())
        except _Reached as reached:
            x = reached.args[0]
        else:
            raise InputError(f"The model never calls {self.features!r}. Set `features` to a submodule that it calls.")
        wanted = (*clips.shape[:2], self.out_features)
        if x.shape[:3] != wanted:
            raise InputError(
                f"The model gives {list(x.shape)} at {self.features!r}, not [T, B, D, ...] = {list(wanted)}. "
                f"Set `features` to a submodule that keeps the time axis (it has {_children(self.model)}), "
                "and `out_features` if only D differs."
            )
        return x.flatten(3).mean(3) if x.ndim > 3 else x


class _Reached(Exception):
    """Ends the model's forward pass, and carries the features out."""


class _Dropped(nn.Module):
    def forward(self, *_: Any) -> NoReturn:
        raise InputError("The model ran past `features`. Name a later submodule, and one that it calls: not a list.")


def _stop(module: nn.Module, inputs: Any, output: Tensor) -> NoReturn:
    raise _Reached(output)


def _build(name: str, arguments: dict[str, Any], neuron: nn.Module | None) -> nn.Module:
    def new_neuron(step_mode: str = "m", **settings: Any) -> nn.Module:
        if settings:
            raise InputError(f"{name} does not know {', '.join(settings)}. A neuron's settings belong in `neuron`.")
        return copy_neuron(neuron, VIDEO_THRESHOLD)

    factory = _resolve(name)
    if "spiking_neuron" in inspect.signature(factory).parameters:
        return factory(**arguments, spiking_neuron=new_neuron)
    if neuron is not None:
        raise InputError(f"{name} takes no `spiking_neuron`, so it cannot use `neuron`. Leave that unset.")
    return factory(**arguments)


def _resolve(name: str) -> Callable[..., nn.Module]:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the model {name!r} ({error}). SpikingJelly's are in {_MODELS}*.") from error
    # The name can come from a checkpoint, which must not be able to call whatever it likes.
    is_model = inspect.isfunction(found) and found.__module__.startswith(_MODELS)
    if not is_model and not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"{name} is neither a torch.nn.Module class nor a function in {_MODELS}*.")
    return found


def _last(model: nn.Module, kinds: Any) -> tuple[str, Any]:
    layers = [(name, module) for name, module in model.named_modules() if name and isinstance(module, kinds)]
    if not layers:
        raise InputError(f"Cannot tell where {type(model).__name__}'s features are. Set `features` and `out_features`.")
    return layers[-1]


def _cut_after(model: nn.Module, name: str) -> None:
    """Stop at the submodule `name`, and drop the parameters behind it, which DDP would wait for in vain."""
    for step in name.split("."):
        children = dict(model.named_children())
        if step not in children:
            raise InputError(f"features={name!r}: there is no {step!r} among {_children(model)}.")
        for later in list(children)[list(children).index(step) + 1 :]:
            if children[later].state_dict() or named_neurons(children[later]):
                setattr(model, later, _Dropped())
        model = children[step]
    model.register_forward_hook(_stop)


def _children(model: nn.Module) -> str:
    return ", ".join(name for name, _ in model.named_children())
