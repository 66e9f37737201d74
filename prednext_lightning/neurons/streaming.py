"""One time step of any network, with its state handed in and out.

While `step` runs, each layer that remembers something finds its part of the state in `current()`. So a network's one
`forward` serves both whole clips and streams.
"""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.neurons.norm import evaluating


class StreamState(dict[str, Tensor]):
    """What one step hands to the next, by layer. Each tensor's first axis is the batch, and zeros are rest.

    It also holds the weights in the layout that is fastest for single frames, so new weights need a new stream.
    """

    prepared: dict[Any, Any]
    owner: nn.Module | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Carry:
    """The state before and after the step that is running."""

    def __init__(self, network: nn.Module, state: Mapping[str, Tensor], plain: bool) -> None:
        self.before, self.after, self.plain = state, StreamState(state), plain
        is_own = isinstance(state, StreamState) and state.owner is network
        self.after.owner, self.after.prepared = network, state.prepared if is_own else {}  # type: ignore[attr-defined]
        self._names = self.once(
            network, "names", lambda: {each: specs.uncompiled(name) for name, each in network.named_modules()}
        )
        self._calls: Counter[tuple[nn.Module, str]] = Counter()

    def once[T](self, module: nn.Module, purpose: Any, make: Callable[[], T]) -> T:
        """`make()`, which is called only at a stream's first step."""
        if (module, purpose) not in self.after.prepared:
            self.after.prepared[module, purpose] = make()
        return self.after.prepared[module, purpose]

    def take(self, module: nn.Module, name: str, like: Tensor | None) -> tuple[str, Any]:
        """A variable's key in `after`, and its value. That has the shape of `like`, and is None at rest."""
        calls = self._calls[module, name] = self._calls[module, name] + 1
        key = f"{self._names[module]}.{name}".lstrip(".") + (f".{calls}" if calls > 1 else "")
        value = self.before.get(key)
        if value is not None and like is not None and not self.plain and value.shape != like.shape:
            raise InputError(
                f"The state's {key} is {list(value.shape)}, and this frame needs {list(like.shape)}. For another size "
                "or batch, start again with state=None."
            )
        return key, value if value is None or like is None else value.to(like)

    def swap(self, module: nn.Module, name: str, like: Tensor, update: Callable[[Tensor], Tensor]) -> Tensor:
        """A variable's value before this step. After it, it is `update` of that."""
        key, value = self.take(module, name, like)
        value = torch.zeros_like(like) if value is None else value
        self.after[key] = update(value)
        return value

    def where(self, active: Tensor, run: Callable[[], Tensor], otherwise: Tensor) -> Tensor:
        """`run()` `[1, B, D]` for the `active` streams `[B]`. The others give `otherwise`, and keep their state."""
        if not self.plain and not active.any():
            return otherwise
        earlier, outputs = dict(self.after), run()
        if not self.plain and active.all():
            return outputs
        for key, value in self.after.items():
            if value is not earlier.get(key):
                mask = active.view(-1, *[1] * (value.ndim - 1))
                self.after[key] = torch.where(mask, value, earlier.get(key, 0.0))
        return torch.where(active[:, None], outputs, otherwise)


class _Running(threading.local):
    carry: Carry | None = None


_running = _Running()


def current() -> Carry | None:
    """The step that this thread is in, if any."""
    return _running.carry


def step(
    network: nn.Module, frame: Tensor, state: Mapping[str, Tensor] | None = None, plain: bool = False
) -> tuple[Tensor, StreamState]:
    """The output of a network over `[T, B, ...]` for one more frame `[B, ...]`, and the next state.

    It runs as in evaluation, with no gradient, and leaves `state` as it is. None is rest. A `plain` step uses
    PyTorch's own operators alone and no branch on a value, so that it can be traced.
    """
    outer, network = _running.carry, specs.unwrapped(network)
    _running.carry = carry = Carry(network, {} if state is None else state, plain)
    try:
        with torch.no_grad(), evaluating(network) if any(each.training for each in carry._names) else nullcontext():
            return network(frame[None])[0], carry.after
    finally:
        _running.carry = outer
