"""Class names on the command line, where the parser's own handling would surprise."""

import inspect
from collections.abc import Sequence

import prednext_lightning
from prednext_lightning import backbones
from prednext_lightning.commands.arguments import glance
from prednext_lightning.errors import InputError

_BACKBONE = "model.backbone"
_NEURON = f"{_BACKBONE}.neuron"
_SURROGATE = f"{_NEURON}.surrogate_function"
_DEFAULTS = {_BACKBONE: "prednext_lightning.backbones.SEWResNet", _NEURON: "prednext_lightning.neurons.LIF"}


def joined(saved: Sequence[str], given: Sequence[str]) -> list[str]:
    """The options of a checkpoint, then the user's, in a form that the parser reads as they are meant.

    When a class changes, the parser hands the old one's arguments to the new one. That must not happen to
    arguments that the user never gave.
    """
    args = list(saved)
    old, new = (str(glance(each, [_NEURON])[_NEURON] or "").rpartition(".")[2] for each in (saved, given))
    if old and new and old != new:
        args += ["--model", "{init_args: {backbone: {init_args: {neuron: null}}}}"]
    for word in given:
        for key, default in _DEFAULTS.items():
            if word.replace(".init_args", "").startswith(f"--{key}.") and not glance(args, [key])[key]:
                args += [f"--{key}", default]
        # SpikingJelly has classes of the same names, which would make ours ambiguous once it is imported.
        is_ours = args[-1:] == [f"--{_BACKBONE}"] and word in backbones.__all__
        args.append(f"{backbones.__name__}.{word}" if is_ours else word)
    surrogate, alpha = glance(args, [_SURROGATE, f"{_SURROGATE}.alpha"]).values()
    if surrogate and alpha is None:  # It would get the alpha of a SpikingJelly node's default surrogate.
        args += _own_alpha(surrogate)
    return args


def _own_alpha(name: str) -> list[str]:
    from spikingjelly.activation_based import surrogate

    cls = getattr(surrogate, name.rpartition(".")[2], None)
    alpha = inspect.signature(cls).parameters.get("alpha") if cls else None
    return [] if alpha is None or alpha.default is alpha.empty else [f"--{_SURROGATE}.alpha", str(alpha.default)]


def refuse_unknown(name: str | None, option: str, base: type) -> None:
    """List our classes for a bare name that no imported class has. The parser's own message lists none."""
    classes = _subclasses(base)
    if name and "." not in str(name) and name not in {cls.__name__ for cls in classes}:
        ours = sorted({cls.__name__ for cls in classes} & set(prednext_lightning.__all__) - {"Objective"})
        raise InputError(f"{option} {name} is unknown. Give one of {', '.join(ours)}, or your own class's import path.")


def _subclasses(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [cls for child in children for cls in (child, *_subclasses(child))]
