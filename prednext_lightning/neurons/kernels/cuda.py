"""Launches the Triton kernels. The functions are those of `cpu.py`, and take half precision too."""

from typing import Any

import torch
import triton
from torch import Tensor

from prednext_lightning.neurons.kernels import triton_kernels as kernels
from prednext_lightning.neurons.recurrence import Rule

TAKES_HALF = True

_BLOCK = 1024  # 16 bytes of half precision for each thread
_BACKWARD_BLOCK = 512  # it needs more registers for each element
_PROGRAMS_PER_PROCESSOR = 6


def shifted_sums(y: Tensor) -> Tensor:
    grid, block = _plan(len(y), y, _BLOCK, summing=True)
    sums = y.new_empty(grid[0], 2, y.shape[-1], dtype=torch.promote_types(y.dtype, torch.float32))
    _launch(kernels.shifted_sums, grid, y, sums, len(y), **block)
    return sums.sum(0, dtype=torch.float64)


def forward(
    y: Tensor, affine: Tensor, k: Tensor, rule: Rule, before: Tensor | None, after: Tensor | None,
    out: Tensor | None, compact: Tensor,
) -> None:  # fmt: skip
    rows = _rows(y[0])
    grid, block = _plan(rows, y, _BLOCK)
    _launch(kernels.forward, grid, y, before, after, out, compact, affine, k, len(y), rows, RULE=rule, **block)


def backward(
    grad: Tensor, y: Tensor, affine: Tensor, k: Tensor, rule: Rule, before: Tensor | None, learned: bool, g: Tensor
) -> tuple[Tensor, Tensor]:
    rows = _rows(y[0])
    grid, block = _plan(rows, y, _BACKWARD_BLOCK, summing=True)
    history, sums = k.new_empty(*grid, 3, len(y), _BACKWARD_BLOCK), k.new_empty(grid[0], 6, y.shape[-1])
    tensors = grad, y, before, g, affine, k, history, sums
    _launch(kernels.backward, grid, *tensors, len(y), rows, RULE=rule, LEARNED=learned, **block)
    sums = sums.sum(0)
    return sums[:2], sums[2:].sum(1)


def project(g: Tensor, y: Tensor, terms: Tensor) -> None:
    grid, block = _plan(_rows(y), y, _BLOCK)
    _launch(kernels.project, grid, g, y, terms, _rows(y), **block)


def pool(spikes: Tensor, out: Tensor, compact: Tensor, winners: Tensor) -> None:
    grid, block = _plan(_rows(out), out, _BLOCK)
    _launch(kernels.pool, grid, spikes, out, compact, winners, *spikes.shape[1:3], _rows(out), **block)


def unpool(grad: Tensor, winners: Tensor, g: Tensor) -> None:
    grid, block = _plan(_rows(g), g, _BLOCK)
    _launch(kernels.unpool, grid, grad, winners, g, *g.shape[1:3], _rows(g), **block)


def _rows(x: Tensor) -> int:
    return x.numel() // x.shape[-1]


def _plan(rows: int, x: Tensor, elements: int, summing: bool = False) -> tuple[tuple[int, int], dict[str, int]]:
    """The grid and the block's shape. A kernel that sums gets just enough programs to fill the GPU, and loops."""
    channels = x.shape[-1]
    columns = min(triton.next_power_of_2(channels), 128)
    down, across = triton.cdiv(rows, elements // columns), triton.cdiv(channels, columns)
    if summing:
        # Triton's interpreter runs on CPU tensors.
        processors = torch.cuda.get_device_properties(x.device).multi_processor_count if x.is_cuda else 1
        down = min(down, triton.cdiv(_PROGRAMS_PER_PROCESSOR * processors, across))
    return (down, across), {"C": channels, "ROWS": elements // columns, "COLUMNS": columns}


def _launch(kernel: Any, grid: tuple[int, int], *arguments: Any, **constants: Any) -> None:
    # Without fused multiply-adds the replay rounds as the forward pass did, so it finds the same spikes.
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **constants, enable_fp_fusion=False)
