"""Compiles a Python function with Numba for one dtype and rule, caches it on disk, and runs it on torch's threads.

Kernels release the GIL and run on plain threads. Numba's own `parallel=True` would reset torch's thread count, kill
a forked child, and take twice as long to compile.
"""

import hashlib
import logging
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch

from prednext_lightning.neurons import recurrence

logger = logging.getLogger(__name__)

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_ELEMENTS_PER_THREAD = 1 << 16  # with fewer, waking a thread costs more than it saves


@cache
def compiled(kernel: Callable[..., None], dtype: torch.dtype, rule: recurrence.Rule | None = None) -> Any:
    """`kernel` with the globals `FLOAT` and `RULE`, the recurrence's functions and its module's helpers bound."""
    double = dtype == torch.float64
    namespace = kernel.__globals__ | {"FLOAT": np.float64 if double else np.float32, "RULE": rule}
    # Numba's cache watches only the kernel's own file, and two processes that add to one function's index at once can
    # mix up its entries. So each variant gets a name, and with it an index, of its own.
    modules = (kernel.__module__, recurrence.__name__, __name__)
    sources = b"".join(Path(str(sys.modules[name].__file__)).read_bytes() for name in modules)
    variant = hashlib.sha256(sources + repr((dtype, rule)).encode()).hexdigest()[:16]

    def jit(function: Callable[..., Any], **options: bool) -> Any:
        copy = recurrence.rebind(function, namespace)
        copy.__qualname__ += f"_{variant}"
        return numba.njit(copy, **_OPTIONS, **options)

    helpers = {each.__name__: each for each in (*recurrence.FUNCTIONS, *namespace["HELPERS"])}
    if double:
        helpers["exp"] = _exact_exp
    inline = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    namespace |= {name: jit(function, **inline) for name, function in helpers.items()}
    try:
        return jit(kernel, cache=True, no_cfunc_wrapper=True)
    except RuntimeError:
        _note_no_cache()
        return jit(kernel)


def parts_for(elements: int) -> int:
    """How many threads share a job of this size."""
    return max(1, min(torch.get_num_threads(), elements // _ELEMENTS_PER_THREAD))


def launch(kernel: Any, items: int, parts: int, *arguments: Any) -> None:
    """Call `kernel(part, start, stop, *arguments)` on `parts` equal shares of `range(items)`, at once."""
    arrays = [each.detach().numpy() if isinstance(each, torch.Tensor) else each for each in arguments]

    def run(part: int) -> None:
        kernel(part, items * part // parts, items * (part + 1) // parts, *arrays)

    others = [_pool(os.getpid()).submit(run, part) for part in range(1, parts)]
    run(0)
    for other in others:
        other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="prednext-kernels")


@cache
def _note_no_cache() -> None:
    logger.warning("No folder for compiled kernels is writable, so each run compiles them. Set NUMBA_CACHE_DIR.")


def _exact_exp(x: float) -> float:
    return np.exp(x)
