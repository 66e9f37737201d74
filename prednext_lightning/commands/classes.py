"""Class names on the command line, where the parser's own handling would surprise."""

import inspect
import pkgutil
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import prednext_lightning
from prednext_lightning import backbones, neurons
from prednext_lightning.commands.arguments import classes_before, glance
from prednext_lightning.errors import InputError
from prednext_lightning.neurons.template import applicable

_BACKBONE = "model.backbone"
_NEURON = f"{_BACKBONE}.neuron"
_ACTOR_NEURON = "model.neuron"
_DEFAULTS = {
    _BACKBONE: "prednext_lightning.backbones.SEWResNet",
    _NEURON: "prednext_lightning.neurons.LIF",
    _ACTOR_NEURON: "prednext_lightning.neurons.PLIF",
}


def joined(saved: Sequence[str], given: Sequence[str]) -> list[str]:
    """The options of a checkpoint, then the user's, in a form that the parser reads as they are meant.

    When a class changes, the parser hands the old one's arguments to the new one. That must not happen to
    arguments that the user never gave.
    """
    args = list(saved)
    old, new = (str(glance(each, [_NEURON])[_NEURON] or "").rpartition(".")[2] for each in (saved, given))
    if old and new and old != new:
        args += ["--model", "{init_args: {backbone: {init_args: {neuron: null}}}}"]
    classes = glance(given, ["model", "data"]) | _DEFAULTS
    for word in given:
        args += classes_before(word, args, classes)
        # SpikingJelly has classes of the same names, which would make ours ambiguous once it is imported.
        is_ours = args[-1:] == [f"--{_BACKBONE}"] and word in backbones.__all__
        args.append(f"{backbones.__name__}.{word}" if is_ours else word)
    for neuron in (_NEURON, _ACTOR_NEURON):
        args += _own_alpha(args, f"{neuron}.surrogate_function")
    return args + _recipe(args, args if old == new or not new else given)


def class_of(args: Sequence[str], key: str, home: ModuleType = prednext_lightning) -> Any:
    """The class that the options give `key`, such as "model", or None. A bare name is one of those in `home`."""
    name = str(glance(args, [key])[key])
    if "." not in name:
        return getattr(home, name, None)
    with suppress(ImportError, AttributeError, ValueError):  # The parser says what is wrong with it.
        return pkgutil.resolve_name(name)


def _recipe(args: Sequence[str], neuron_args: Sequence[str]) -> list[str]:
    """Options for the defaults that follow from another class. The parser would fill in the signature's instead."""
    network, data = class_of(args, _BACKBONE, backbones), class_of(args, "data")
    defaults: dict[str, Any] = {}
    for host, key in (network, _NEURON), (class_of(args, "model"), _ACTOR_NEURON):
        if isinstance(neuron := class_of(args, key, neurons), type):
            wanted = applicable(neuron, getattr(host, "neuron_defaults", {}))
            defaults |= _not_given(neuron_args, {f"{key}.{name}": value for name, value in wanted.items()})
    if network in (backbones.SEWResNet, backbones.SpikingResNet) and hasattr(data, "stem"):
        defaults |= _not_given(args, {f"{_BACKBONE}.stem": data.stem})
    return [word for key, value in defaults.items() for word in (f"--{key}", str(value))]


def _not_given(args: Sequence[str], options: dict[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key, value in glance(args, list(options)).items() if value is None}


def _own_alpha(args: Sequence[str], key: str) -> list[str]:
    """A SpikingJelly surrogate would get the alpha of its node's default one."""
    name, given = glance(args, [key, f"{key}.alpha"]).values()
    if not name or given is not None:
        return []
    from spikingjelly.activation_based import surrogate

    cls = getattr(surrogate, name.rpartition(".")[2], None)
    alpha = inspect.signature(cls).parameters.get("alpha") if cls else None
    return [] if alpha is None or alpha.default is alpha.empty else [f"--{key}.alpha", str(alpha.default)]


def refuse_unknown(name: str | None, option: str, base: type) -> None:
    """List our classes for a bare name that no imported class has. The parser's own message lists none."""
    classes = _subclasses(base)
    if name and "." not in str(name) and name not in {cls.__name__ for cls in classes}:
        ours = sorted({cls.__name__ for cls in classes} & set(prednext_lightning.__all__) - {"Objective"})
        raise InputError(f"{option} {name} is unknown. Give one of {', '.join(ours)}, or your own class's import path.")


def _subclasses(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [cls for child in children for cls in (child, *_subclasses(child))]
