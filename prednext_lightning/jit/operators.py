"""Kernels as operators that `torch.compile`, fake tensors and `opcheck` accept, and the constants that they take."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


def is_recorded() -> bool:
    """Whether a compiler, a tracer or a dispatch mode watches the operators that run."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or is_in_torch_dispatch_mode()


class Operator[**P, R]:
    """`torch.ops.prednext.<name>`. A call that nothing records skips the dispatcher, which is slow."""

    def __init__(self, function: Callable[P, R], mutates: tuple[str, ...] = ()) -> None:
        self.function = function
        self.registered: Any = torch.library.custom_op(f"prednext::{function.__name__}", function, mutates_args=mutates)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.registered(*args, **kwargs) if is_recorded() else self.function(*args, **kwargs)


def constant(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """These numbers on `device`, uploaded once. The result must not be changed."""
    return _uploaded(values, dtype, device) if is_recorded() else _remembered(values, dtype, device)


def _uploaded(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device="cpu").to(device, non_blocking=True)


_remembered = lru_cache(4096)(torch.inference_mode(False)(_uploaded))
