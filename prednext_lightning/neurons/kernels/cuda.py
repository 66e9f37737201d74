"""Launches the Triton kernels. The functions are those of `cpu.py`, and take half precision too."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from prednext_lightning.neurons.kernels import plain
from prednext_lightning.neurons.kernels import triton_kernels as kernels
from prednext_lightning.neurons.recurrence import NO_STATES, Rule, States

TAKES_HALF = True

_BLOCK = 1024  # 16 bytes of half precision for each thread
_BACKWARD_BLOCK, _LONGEST_CHUNK = 256, 8  # a chunk of time steps must fit a thread's registers
_COLUMNS = 64
# Given no limit, the assembler spills a few registers to fit one more program on a multiprocessor.
_MOMENTS_REGISTERS, _BACKWARD_REGISTERS = 96, 168
# Several times what a multiprocessor holds at once, so that it does not matter how many that is.
_PROGRAMS_PER_PROCESSOR = 16


def moments(y: Tensor, groups: int) -> Tensor:
    grid, block = _plan(y, len(y), groups, 2 * _BLOCK)
    grid = _just_enough(y, grid[0] * len(y), *grid[1:], _PROGRAMS_PER_PROCESSOR // 2)
    parts = y.new_empty(grid[0], groups, 3, y.shape[-1], dtype=torch.float64)
    _launch(kernels.moments, grid, y, parts, steps=len(y), maxnreg=_MOMENTS_REGISTERS, **block)
    return parts


def merge(
    parts: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, batches: Tensor | None, numbers: Tensor, cumulative: bool,
) -> Tensor:  # fmt: skip
    length, groups, _, channels = parts.shape
    table = numbers.new_empty(groups, plain.LINES, channels)
    tensors = parts, table, weight, bias, running_mean, running_var, batches, numbers
    if cumulative and batches is not None:
        batches.add_(groups)  # Every program then reads it, so none may write it.
    constants = {"CUMULATIVE": cumulative, "GROUPS": groups, "ROWS": 256, "COLUMNS": 4}
    _launch(kernels.merge, (1, -(-channels // 4), 1), *tensors, length, channels, **constants)
    return table


def forward(
    y: Tensor, table: Tensor, k: Tensor, rule: Rule, before: Tensor | None, after: Tensor | None,
    out: Tensor | None, compact: Tensor, states: States = NO_STATES,
) -> None:  # fmt: skip
    grid, block = _plan(y, len(y), len(table), _BLOCK)
    _launch(kernels.forward, grid, y, before, after, out, compact, *states, table, k, len(y), RULE=rule, **block)


def backward(
    grad: Tensor, y: Tensor, table: Tensor, k: Tensor, rule: Rule, before: Tensor | None, learned: bool, g: Tensor
) -> Tensor:
    has_more_state = rule.self_prediction or rule.complementary or learned or y.itemsize > 2
    chunks = -(-len(y) // (_LONGEST_CHUNK // 2 if has_more_state else _LONGEST_CHUNK))
    grid, block = _plan(y, len(y), len(table), _BACKWARD_BLOCK)
    grid = _just_enough(y, *grid, _PROGRAMS_PER_PROCESSOR)
    history = k.new_empty(*grid, chunks, 3, _BACKWARD_BLOCK)
    sums = k.new_empty(grid[0], len(table), 6 if learned else 2, y.shape[-1])
    tensors = grad, y, before, g, table, k, history, sums
    constants = {"RULE": rule, "LEARNED": learned, "CHUNK": -(-len(y) // chunks)}
    _launch(kernels.backward, grid, *tensors, len(y), maxnreg=_BACKWARD_REGISTERS, **constants, **block)
    return sums.sum(0)


def normalise(y: Tensor, table: Tensor) -> Tensor:
    (down, *grid), block = _plan(y, len(y), len(table), _BLOCK)
    _launch(kernels.normalise, (down * len(y), *grid), y, out := torch.empty_like(y), table, **block)
    return out


def gradient_sums(g: Tensor, y: Tensor, table: Tensor) -> Tensor:
    grid, block = _plan(y, len(y), len(table), _BLOCK)
    grid = _just_enough(y, grid[0] * len(y), *grid[1:], _PROGRAMS_PER_PROCESSOR // 2)
    sums = table.new_empty(grid[0], len(table), 2, y.shape[-1])
    _launch(kernels.gradient_sums, grid, g, y, table, sums, len(y), **block)
    return sums.sum(0)


def project(g: Tensor, y: Tensor, table: Tensor, sums: Tensor) -> None:
    (down, *grid), block = _plan(y, len(y), len(table), 2 * _BLOCK)
    _launch(kernels.project, (down * len(y), *grid), g, y, table, sums, **block)


def pool(spikes: Tensor, out: Tensor, compact: Tensor, winners: Tensor) -> None:
    grid, block = _plan(out, 1, 1, _BLOCK)
    _launch(kernels.pool, grid, spikes, out, compact, winners, HEIGHT=spikes.shape[1], WIDTH=spikes.shape[2], **block)


def unpool(grad: Tensor, winners: Tensor, g: Tensor) -> None:
    grid, block = _plan(g, 1, 1, _BLOCK)
    _launch(kernels.unpool, grid, grad, winners, g, HEIGHT=g.shape[1], WIDTH=g.shape[2], **block)


def _plan(x: Tensor, steps: int, groups: int, elements: int) -> tuple[tuple[int, int, int], dict[str, int]]:
    """The grid that covers one time step with blocks of `elements`, and the sizes that a kernel needs."""
    channels = x.shape[-1]
    rows, columns = x.numel() // (steps * groups * channels), min(1 << (channels - 1).bit_length(), _COLUMNS)
    grid = -(-rows * columns // elements), -(-channels // columns), groups
    return grid, {"rows": rows, "channels": channels, "ROWS": elements // columns, "COLUMNS": columns}


def _just_enough(x: Tensor, down: int, across: int, groups: int, per_processor: int) -> tuple[int, int, int]:
    """A kernel that sums loops over its blocks, so that there are few partial sums."""
    return min(down, -(-per_processor * _processors(x.device) // (across * groups))), across, groups


@cache
def _processors(device: torch.device) -> int:
    """Triton's interpreter runs on CPU tensors."""
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


def _launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **named: Any) -> None:
    # Without fused multiply-adds the replay rounds as the forward pass did, so it finds the same spikes.
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*arguments, **named, enable_fp_fusion=False)
