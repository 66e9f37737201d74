"""What the Numba and Triton kernels of neurons and colour share."""

from collections.abc import Callable
from types import FunctionType
from typing import Any


def rebind(function: Callable[..., Any], namespace: dict[str, Any]) -> Callable[..., Any]:
    """A copy of `function` that finds its global names in `namespace`."""
    return FunctionType(function.__code__, namespace)
