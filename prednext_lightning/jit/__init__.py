"""What the Numba and Triton kernels of neurons, colour and events share."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any


def rebind(function: Callable[..., Any], namespace: dict[str, Any]) -> Callable[..., Any]:
    """A copy of `function` that finds its global names in `namespace`."""
    return FunctionType(function.__code__, namespace)


def on_first_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under Numba, which is imported only once it is needed."""

    @cache
    def compiled() -> Any:
        from prednext_lightning.jit.numba_build import cached_jit

        return cached_jit(function)

    return lambda *arguments: compiled()(*arguments)
