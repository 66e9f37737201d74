"""No kernel is used before it has agreed with its plain reference on this device, dtype and set of libraries."""

import hashlib
import logging
import pkgutil
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.caches import cache_folder
from prednext_lightning.jit.choice import BACKENDS

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_SOURCES = ("jit", "neurons", "video/colour")


class Disagreement(Exception):
    """A kernel's result is not its reference's."""


def why_untrusted(check: str, device: torch.device, dtype: torch.dtype, *variant: bool) -> str | None:
    """Why the kernels that `check` tries may not be used, or None.

    `check` names one of our functions, as "module:function", that takes the other arguments and raises on a fault.
    """
    return _verdict(check, device, dtype, variant)


# What `torch.compiler.assume_constant_result` does, which would load the compiler and Triton on import.
vars(why_untrusted)["_dynamo_marked_constant"] = True


def run_check(check: str, device: torch.device, dtype: torch.dtype, *variant: bool) -> str | None:
    """`why_untrusted`, with nothing remembered."""
    function = pkgutil.resolve_name(f"{_PACKAGE.name}.{check}")
    # A new thread knows nothing of the caller's autocast, inference mode and dispatch modes.
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(function, device, dtype, *variant).exception()
    if isinstance(error, torch.OutOfMemoryError):
        raise error
    if error is None or isinstance(error, Disagreement):
        return str(error) if error else None
    return f"failed to build or run ({type(error).__name__}: {str(error).strip().rpartition('\n')[2]})"


def require_agreement(found: Mapping[str, Tensor], expected: Mapping[str, Tensor], dtype: torch.dtype) -> None:
    """One value in a thousand may differ, since a membrane within rounding of its threshold can go either way."""
    tolerance = 2e-2 if dtype.itemsize < 4 else 1e-3
    for name, wanted in expected.items():
        ours, wanted = found[name].detach().cpu().double(), wanted.detach().cpu().double()
        close = (ours - wanted).abs() <= tolerance * (wanted.abs() + wanted.abs().mean())
        if (wrong := int((~close).sum())) > close.numel() // 1000 or not ours.isfinite().all():
            raise Disagreement(f"disagreed with the reference in {wrong} of {close.numel()} values of the {name}")


def random_source(device: torch.device, dtype: torch.dtype) -> Any:
    """A `randn` that draws the same numbers everywhere, and leaves torch's generator alone."""
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator, dtype=torch.float32).to(device, dtype)


@cache
def _verdict(check: str, device: torch.device, dtype: torch.dtype, variant: tuple[bool, ...]) -> str | None:
    key = repr((check, _circumstances(device), dtype, variant))
    passed = cache_folder() / "kernels" / hashlib.sha256(key.encode()).hexdigest()[:32]
    if passed.exists():
        return None
    if fault := run_check(check, device, dtype, *variant):  # Not stored, since installing a compiler may cure it.
        reason = f"the {BACKENDS[device.type]} kernels for {check.partition(':')[2]} in {dtype} {fault}"
        log.warning("Going on in plain PyTorch, which is slower: on %s, %s. See `prednext doctor`.", device, reason)
        return reason
    with suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return None


@cache
def _circumstances(device: torch.device) -> str:
    """All that decides a kernel's machine code."""
    if device.type == "cuda":
        machine = torch.cuda.get_device_name(device), torch.version.cuda, pkgutil.resolve_name("triton:__version__")
    else:
        llvm = pkgutil.resolve_name("llvmlite.binding")
        machine = llvm.get_host_cpu_name(), metadata.version("llvmlite"), metadata.version("numba")
    files = sorted(file for folder in _SOURCES for file in (_PACKAGE / folder).rglob("*.py"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return repr((machine, platform.machine(), torch.__version__, source))
