"""Compiles a Python function with Numba for one dtype and set of constants, and caches it on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from prednext_lightning.jit import lanes, rebind

logger = logging.getLogger(__name__)

# Python's check for a division by zero would stop a loop from vectorising. Wrappers only take time to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_NO_PYTHON_CALLS: dict[str, Any] = {"no_cpython_wrapper": True}


@cache
def compiled(kernel: Callable[..., None], dtype: torch.dtype, **constants: Any) -> Any:
    """`kernel` with `FLOAT`, `constants` and its module's `HELPERS` bound."""
    double = dtype == torch.float64
    namespace: dict[str, Any] = kernel.__globals__ | constants | {"FLOAT": np.float64 if double else np.float32}
    # Numba's cache watches only the kernel's own file, and two processes that add to one function's index at once can
    # mix up its entries. So each variant gets a name, and with it an index, of its own.
    modules = sorted({__name__, lanes.__name__, *(each.__module__ for each in (kernel, *namespace["HELPERS"]))})
    sources = b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in modules)
    variant = hashlib.sha256(sources + repr((dtype, constants)).encode()).hexdigest()[:16]

    def bound(function: Callable[..., Any]) -> Callable[..., Any]:
        copy = rebind(function, namespace)
        copy.__qualname__ += f"_{variant}"
        return copy

    helpers: dict[str, Any] = {each.__name__: each for each in namespace["HELPERS"]}
    if double:
        helpers["exp"] = _exact_exp
    inlined = numba.njit(forceinline=True, **_OPTIONS, **_NO_PYTHON_CALLS)
    namespace |= {name: inlined(bound(function)) for name, function in helpers.items()}
    return cached_jit(bound(kernel))


def cached_jit(function: Callable[..., None], parallel: bool = False) -> Any:
    """`function` under Numba, free of the GIL. A read-only install caches it in the user's cache folder."""
    jitted = numba.njit(function, nogil=True, parallel=parallel, **_OPTIONS)
    try:
        jitted.enable_caching()
    except RuntimeError:
        _note_no_cache()
    return jitted


@cache
def _note_no_cache() -> None:
    logger.warning("No folder for compiled kernels is writable, so each run compiles them. Set NUMBA_CACHE_DIR.")


def _exact_exp(x: float) -> float:
    return np.exp(x)
