"""Modules as plain data, `{"class_path": ..., "init_args": {...}}`, and back; and the order of defaults.

This is how a checkpoint rebuilds its model without pickle. The form is the one that the CLI's YAML uses.
"""

import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, Self, TypeGuard

import numpy as np
from torch import nn

from prednext_lightning.errors import InputError

type Spec = dict[str, Any]

type Settings = Mapping[str, Any] | None

COMPILED = "_orig_mod"  # where the wrapper that `torch.compile` returns keeps the module
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Recorded(nn.Module):
    """A module that remembers its constructor's arguments, so that a checkpoint can rebuild it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        record(module, *args, **kwargs)
        return module


def record(module: nn.Module, /, *args: Any, **kwargs: Any) -> None:
    """Note the arguments that `module` was built with."""
    positional = dict(zip(_parameters(type(module)), args, strict=False))
    # Straight into __dict__: the arguments must not become submodules, and __init__ may not have run yet.
    module.__dict__["_given_arguments"] = positional | kwargs


def given_arguments(module: nn.Module) -> dict[str, Any]:
    """The arguments that `record` noted."""
    return module.__dict__["_given_arguments"]


def revise(module: nn.Module, **arguments: Any) -> None:
    """Replace some of the noted arguments, as far as the constructor takes them."""
    given_arguments(module).update({name: value for name, value in arguments.items() if takes(type(module), name)})


def takes(cls: type[nn.Module], name: str) -> bool:
    """Whether the constructor accepts this keyword."""
    parameters = inspect.signature(cls.__init__).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)


def signature_defaults(cls: type[nn.Module]) -> dict[str, Any]:
    """The constructor's own defaults."""
    return {name: each.default for name, each in _parameters(cls).items() if each.default is not each.empty}


def resolved(user: Settings, checkpoint: Settings = None, data: Settings = None, signature: Settings = None) -> Spec:
    """Each setting from the first of the four that has it. All defaults take this order. None is no value."""
    layers = (layer or {} for layer in (signature, data, checkpoint, user))
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def overlaid(saved: Any, given: Any) -> Any:
    """`given`, with the arguments that it leaves out taken from `saved`, wherever both have the same constructor."""
    if not (is_spec(saved) and is_spec(given)) or module_class(saved).__init__ is not module_class(given).__init__:
        return given
    arguments = saved.get("init_args", {})
    own = {name: overlaid(arguments.get(name), value) for name, value in given.get("init_args", {}).items()}
    return given | {"init_args": arguments | own}


def unwrapped(module: nn.Module) -> nn.Module:
    """`module`, or the one that it was compiled from."""
    return dict(module.named_children()).get(COMPILED, module)


def uncompiled(name: str) -> str:
    """The name that a submodule or a tensor has where nothing is compiled."""
    return ".".join(part for part in name.split(".") if part != COMPILED)


def describe(module: nn.Module) -> Spec:
    """The class path and every argument of `module`, defaults included, so that a later default changes nothing.

    A module that recorded nothing must keep each argument as an attribute of the same name.
    """
    module = unwrapped(module)
    if "_given_arguments" not in module.__dict__:
        return _describe_by_attributes(module, _parameters(type(module)))
    arguments = signature_defaults(type(module)) | given_arguments(module)
    if type(module).__module__.startswith(f"{__package__}."):
        # Our own classes keep an argument as it was given, so any other value has been set since.
        now = plain_attributes(module)
        arguments |= {name: now[name] for name, value in arguments.items() if value is not None and name in now}
    return _spec(module, arguments)


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """A module's public numbers, flags and names."""
    public = ((name, value) for name, value in vars(module).items() if name[0] != "_" and name != "training")
    return {name: _plain(value, name) for name, value in public if isinstance(value, Real | str | None)}


def build(spec: Spec, **replaced: Any) -> Any:
    """The module that `spec` describes. Only subclasses of `nn.Module` are ever called."""
    cls = module_class(spec)
    saved = {name: _revive(value) for name, value in spec.get("init_args", {}).items() if name not in replaced}
    return construct(cls, **saved, **replaced)


def construct(cls: type[nn.Module], *args: Any, **kwargs: Any) -> nn.Module:
    """A new module of any class, which a checkpoint can then rebuild."""
    module = cls(*args, **kwargs)
    if not isinstance(module, Recorded):
        record(module, *args, **kwargs)
    return module


def check(value: Any) -> None:
    """Refuse a description that names anything but importable subclasses of `nn.Module`."""
    if is_spec(value):
        module_class(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check(item)


def differences(old: Any, new: Any, name: str = "", is_argument: bool = False) -> Iterator[tuple[str, Any, Any]]:
    """The dotted name, old value and new value of every setting in which two plain descriptions differ.

    A setting that only one of them has does not count, since a release may add some. A key of a dict that was given as
    an argument does.
    """
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict) and old.get("class_path") == new.get("class_path"):
        if is_module := is_spec(old):
            old, new = old.get("init_args", {}), new.get("init_args", {})
        for key in old | new if is_argument and not is_module else filter(new.__contains__, old):
            values = old.get(key, "unset"), new.get(key, "unset")
            yield from differences(*values, f"{name}.{key}".lstrip("."), is_argument or is_module)
    elif old != new:
        old, new = (value.get("class_path", value) if isinstance(value, dict) else value for value in (old, new))
        yield name, old, new


def class_path(cls: type) -> str:
    """The shortest public import path of a class, which outlives a move between files."""
    parts = cls.__module__.split(".")
    packages = (".".join(parts[:end]) for end in range(1, len(parts)))
    home = next((name for name in packages if getattr(sys.modules[name], cls.__name__, None) is cls), cls.__module__)
    return f"{home}.{cls.__qualname__}"


def is_spec(value: Any) -> TypeGuard[Spec]:
    """Whether a plain value describes a class."""
    return isinstance(value, dict) and "class_path" in value


def module_class(spec: Spec) -> type[nn.Module]:
    """The class that `spec` names, if it is a module."""
    path = spec["class_path"]
    try:
        cls = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import {path} ({error}). Put its module on PYTHONPATH.") from error
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        raise InputError(f"{path} is not a torch.nn.Module, so it will not be built.")
    return cls


def _parameters(cls: type[nn.Module]) -> dict[str, inspect.Parameter]:
    """The constructor's named parameters, less `self`."""
    _, *parameters = inspect.signature(cls.__init__).parameters.values()
    return {each.name: each for each in parameters if each.kind not in _VARIADIC}


def _describe_by_attributes(module: nn.Module, parameters: Mapping[str, inspect.Parameter]) -> Spec:
    def kept(name: str, parameter: inspect.Parameter) -> Any:
        value = getattr(module, name)
        # Layers turn flags such as `bias=True` into a parameter of the same name.
        is_flag = isinstance(parameter.default, bool) and (value is None or isinstance(value, nn.Parameter))
        return value is not None if is_flag else value

    lost = [name for name in parameters if not hasattr(module, name) and name not in ("device", "dtype")]
    if lost:
        raise InputError(
            f"A checkpoint could not rebuild {type(module).__name__}, which does not keep its arguments "
            f"{', '.join(lost)} as attributes. Let it inherit prednext_lightning.specs.Recorded, or create it with "
            "prednext_lightning.specs.build({'class_path': ..., 'init_args': {...}})."
        )
    return _spec(module, {name: kept(name, each) for name, each in parameters.items() if hasattr(module, name)})


def _spec(module: nn.Module, arguments: Mapping[str, Any]) -> Spec:
    owner = type(module).__name__
    plain = {name: _plain(value, f"{owner}'s argument {name}") for name, value in arguments.items()}
    return {"class_path": class_path(type(module)), "init_args": plain}


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, nn.Module):
        return describe(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _plain(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(
        f"{name} is a {type(value).__name__}, which a checkpoint cannot hold. "
        "Use numbers, strings, paths, modules, and lists or dicts of those."
    )


def _revive(value: Any) -> Any:
    if isinstance(value, dict):
        return build(value) if "class_path" in value else {key: _revive(item) for key, item in value.items()}
    return [_revive(item) for item in value] if isinstance(value, list) else value
