"""Shares a serial Numba kernel among as many threads as torch uses.

Python's own threads would compete with torch's OpenMP threads, which spin between operators, and gain nothing.
Numba's `prange` runs on those very threads. One `prange` that calls back serves every kernel, so each compiles
once, quickly, and runs as it is in a forked child, which a parallel kernel would kill.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch

from prednext_lightning.jit.numba_build import cached_jit

_ELEMENTS_PER_THREAD = 1 << 15  # with fewer, waking a thread costs more than it saves
_PROCESS = os.getpid()
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_SLICES_PER_THREAD = 4  # with fewer, one thread could wait long for another
_one_at_a_time = threading.Lock()  # where Numba finds no OpenMP, its pool aborts on concurrent use


class _Thread(threading.local):
    has_share = False


_thread = _Thread()


def parts_for(elements: int) -> int:
    """How many threads share a job of this size."""
    return 1 if _thread.has_share else max(1, min(torch.get_num_threads(), elements // _ELEMENTS_PER_THREAD))


def launch(kernel: Any, items: int, parts: int, *arguments: Any) -> None:
    """Call `kernel(part, start, stop, *arguments)` on `parts` equal shares of `range(items)`, at once."""
    arrays = [each.detach().numpy() if isinstance(each, torch.Tensor) else each for each in arguments]
    finished = []

    def run(part: int) -> None:
        kernel(part, items * part // parts, items * (part + 1) // parts, *arrays)
        finished.append(part)

    if parts == 1 or os.getpid() != _PROCESS:
        for part in range(parts):
            run(part)
        return
    kernel(0, 0, 0, *arrays)  # compiles here, where an error can be raised
    with _one_at_a_time:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if torch.get_num_threads() != threads:  # starting Numba's pool resets it
            torch.set_num_threads(threads)
        _parallel_for()(_Callback(run), parts)
    # The callback is in a reference cycle, and would hold the tensors until the next collection.
    arrays, kernel = [], None
    if len(finished) < parts:
        raise RuntimeError("A CPU kernel was interrupted, by the error that is printed above.")


def in_shares[R](job: Callable[[list[slice]], R], length: int, step: int) -> list[R]:
    """`job` on the slices of `range(length)`. Of many, each thread takes a share, which stays in its cache."""
    slices, threads = [slice(start, start + step) for start in range(0, length, step)], torch.get_num_threads()
    if len(slices) < _SLICES_PER_THREAD * threads:
        return [job(slices)]
    results: dict[int, R] = {}
    is_inference = torch.is_inference_mode_enabled()

    def run(part: int, start: int, stop: int) -> None:
        _thread.has_share = True
        try:
            with torch.inference_mode(is_inference), torch.no_grad():
                if start < stop:
                    results[part] = job(slices[start:stop])
        finally:
            _thread.has_share = False

    launch(run, len(slices), threads)
    return [results[part] for part in range(threads)]


@cache
def _parallel_for() -> Any:
    return cached_jit(_each_part, parallel=True)


def _each_part(callback: Any, parts: int) -> None:
    for part in numba.prange(parts):
        callback(part)
