"""Modules as plain data, `{"class_path": ..., "init_args": {...}}`, and back.

This is how a checkpoint rebuilds its model without pickle. The form is the one that the CLI's YAML uses.
"""

import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from torch import nn

from prednext_lightning.errors import InputError

type Spec = dict[str, Any]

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


def describe(module: nn.Module, **replaced: Any) -> Spec:
    """The class path and every argument of `module`, defaults included, so that a later default changes nothing.

    `replaced` stands in for some of the arguments. A module that recorded nothing must keep each argument as an
    attribute of the same name.
    """
    parameters = _parameters(type(module))
    if "_given_arguments" not in module.__dict__:
        return _describe_by_attributes(module, parameters)
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    return _spec(module, defaults | given_arguments(module) | replaced)


def build(spec: Spec, **replaced: Any) -> Any:
    """The module that `spec` describes. Only subclasses of `nn.Module` are ever called."""
    cls = _module_class(spec["class_path"])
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
    if isinstance(value, dict) and "class_path" in value:
        _module_class(value["class_path"])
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
        is_spec = "class_path" in old
        if is_spec:
            old, new = old.get("init_args", {}), new.get("init_args", {})
        for key in old | new if is_argument and not is_spec else filter(new.__contains__, old):
            values = old.get(key, "unset"), new.get(key, "unset")
            yield from differences(*values, f"{name}.{key}".lstrip("."), is_argument or is_spec)
    elif old != new:
        old, new = (value.get("class_path", value) if isinstance(value, dict) else value for value in (old, new))
        yield name, old, new


def class_path(cls: type) -> str:
    """The shortest public import path of a class, which outlives a move between files."""
    parts = cls.__module__.split(".")
    packages = (".".join(parts[:end]) for end in range(1, len(parts)))
    home = next((name for name in packages if getattr(sys.modules[name], cls.__name__, None) is cls), cls.__module__)
    return f"{home}.{cls.__qualname__}"


def _module_class(path: str) -> type[nn.Module]:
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
