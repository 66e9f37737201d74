"""Neurons and networks from elsewhere, which may keep state between calls and know nothing of other ranks."""

import warnings
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons import streaming
from prednext_lightning.neurons.base import Neuron
from prednext_lightning.neurons.norm import BatchNorm

_TORCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_SPIKINGJELLY_NORMS = {f"{kind}BatchNorm{axes}d" for kind in ("", "ThresholdDependent") for axes in (1, 2, 3)}


def adopt(module: nn.Module) -> nn.Module:
    """Put `module` in SpikingJelly's multi-step mode and swap its BatchNorms for ours, in place."""
    if any(from_spikingjelly(part) for part in module.modules()):
        from spikingjelly.activation_based import functional

        functional.set_step_mode(module, "m")
    return synchronise_norms(module)


def synchronise_norms(module: nn.Module) -> nn.Module:
    """Swap the BatchNorms in `module` for ours, which span all ranks, in place. They keep their tensors and keys."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) in _TORCH_NORMS:
                setattr(parent, name, _as_ours(child))
            elif type(child).__module__.startswith("spikingjelly.") and type(child).__name__ in _SPIKINGJELLY_NORMS:
                setattr(parent, name, _NormOverTime(_as_ours(child)) if child.step_mode == "m" else _as_ours(child))
            elif isinstance(child, _BatchNorm) and not isinstance(child, BatchNorm | nn.SyncBatchNorm):
                warnings.warn(
                    f"{type(child).__name__} is not synchronised: each rank uses its own batch.", stacklevel=2
                )
    return module


def fire(neuron: nn.Module, x: Tensor) -> Tensor:
    """The spikes of any neuron. One that is not ours gets a contiguous input, and so a state, of float32 or more."""
    if isinstance(neuron, Neuron):
        return neuron(x)
    spikes = run_from_rest(neuron, at_least_float32(x).contiguous())
    if not isinstance(spikes, Tensor) or spikes.shape != x.shape:
        raise InputError(f"{type(neuron).__name__} must return one tensor of its input's shape, {list(x.shape)}.")
    return spikes.to(x.dtype)


def run_from_rest(module: nn.Module, x: Tensor) -> Tensor:
    """`module(x)`, with `reset()` called before and after on every part that has one."""
    _reset(module)
    try:
        if (carry := streaming.current()) is None:
            return module(x)
        slots = _restore(module, carry)
        try:
            return module(x)
        finally:  # A backbone ends its model's pass by raising.
            memories = {key: getattr(part, name) for part, name, key in slots}
            carry.after.update({key: value for key, value in memories.items() if isinstance(value, Tensor)})
    finally:
        _reset(module)


def _restore(module: nn.Module, carry: streaming.Carry) -> list[tuple[nn.Module, str, str]]:
    """Give SpikingJelly's modules their memories from a stream's state. Returns where each is kept."""
    slots = []
    part: Any
    for part in module.modules():
        memories = dict(part.named_memories()) if "_memories" in vars(part) else None
        is_leaf = part is module and not list(part.children())
        is_hidden = is_leaf or from_spikingjelly(part, "neuron") or hasattr(part, "reset")
        if memories is None and is_hidden and not type(part).__module__.startswith("torch.nn."):
            raise InputError(
                f"{type(part).__name__} cannot take one frame at a time, since its state is its own. Subclass one of "
                "our neurons, or SpikingJelly's MemoryModule."
            )
        for name, rest in (memories or {}).items():
            if not isinstance(rest, Tensor | float | None):
                raise InputError(f"{type(part).__name__} cannot take one frame at a time: its {name} is no tensor.")
            key, value = carry.take(part, name, None)
            if value is not None:
                setattr(part, name, value.clone())
            slots.append((part, name, key))
    return slots


def _reset(module: nn.Module) -> None:
    for part in module.modules():
        if callable(reset := getattr(part, "reset", None)):
            reset()


def from_spikingjelly(module: nn.Module, package: str = "") -> bool:
    """Whether the module's class, or one of its bases, lies in this package of SpikingJelly's."""
    return any(cls.__module__.startswith(f"spikingjelly.activation_based.{package}") for cls in type(module).__mro__)


def _as_ours(old: Any) -> BatchNorm:
    new = BatchNorm(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats)
    for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
        setattr(new, name, getattr(old, name))
    return new.train(old.training)


class _NormOverTime(nn.Module):
    """BatchNorm of `[T, B, C, ...]`, with the state-dict keys of a bare one.

    It is no subclass of BatchNorm, because conversion to SyncBatchNorm would then drop the folding of time.
    """

    def __init__(self, norm: BatchNorm) -> None:
        super().__init__()
        self.norm = norm
        self.register_state_dict_post_hook(_lift_keys)
        self.register_load_state_dict_pre_hook(_lower_keys)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x.flatten(0, 1)).unflatten(0, x.shape[:2])


def _lift_keys(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename(state, f"{prefix}norm.", prefix)


def _lower_keys(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    _rename(state, prefix, f"{prefix}norm.")


def _rename(state: dict[str, Tensor], old: str, new: str) -> None:
    for key in [key for key in state if key.startswith(old)]:
        state[new + key.removeprefix(old)] = state.pop(key)
