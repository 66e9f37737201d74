"""A convolution over `[T, B, H, W, C]` that keeps its input as uint8. `geometry` is two strides and two paddings."""

import importlib
import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from prednext_lightning.jit.memory import empty, in_small_pieces
from prednext_lightning.jit.operators import Operator
from prednext_lightning.jit.trust import why_untrusted


class Convolution(torch.autograd.Function):
    """`convolve` in the dtype of `x`. It saves `kept`, a smaller copy of `x`, for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kept: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
        ctx.geometry, ctx.weight_dtype = geometry, weight.dtype
        weight = _laid_out(x, weight, geometry, x.dtype)  # once, for the backward pass too
        ctx.save_for_backward(kept, weight)
        return convolve(x, weight, geometry, x.dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kept, weight = ctx.saved_tensors
        wants_x, wants_weight = ctx.needs_input_grad[0], ctx.needs_input_grad[2]
        if method := _method(kept, weight, ctx.geometry, weight.dtype):
            arguments = kept, grad, weight, ctx.geometry, method
            grad_x = input_gradient(*arguments) if wants_x else None
            return grad_x, None, weight_gradient(*arguments) if wants_weight else None, None
        settings = None, ctx.geometry[:2], ctx.geometry[2:], [1, 1], False, [0, 0], 1, [wants_x, wants_weight, False]
        images = _images(grad, weight), _images(kept, weight)
        grad_x, grad_weight, _ = torch.ops.aten.convolution_backward(*images, weight, *settings)
        if wants_weight:
            grad_weight = grad_weight.to(ctx.weight_dtype, memory_format=torch.contiguous_format)
        return _frames(grad_x, kept) if wants_x else None, None, grad_weight if wants_weight else None, None


def convolve(x: Tensor, weight: Tensor, geometry: list[int], dtype: torch.dtype) -> Tensor:
    """The contiguous output."""
    weight = _laid_out(x, weight, geometry, dtype)
    with torch.autocast(x.device.type, enabled=False):
        if method := _method(x, weight, geometry, dtype):
            return multiply(x, weight, geometry, method)
        call = partial(F.conv2d, weight=weight, stride=geometry[:2], padding=geometry[2:])
        size = math.prod(_output_shape(x, weight, geometry)[2:]) * dtype.itemsize
        return _frames(in_small_pieces(call, _images(x, weight), size), x)


def _laid_out(x: Tensor, weight: Tensor, geometry: list[int], dtype: torch.dtype) -> Tensor:
    is_winograd = _method(x, weight, geometry, dtype) == "winograd"
    return weight.to(dtype, memory_format=torch.preserve_format if is_winograd else torch.channels_last)


def _method(x: Tensor, weight: Tensor, geometry: list[int], dtype: torch.dtype) -> str | None:
    """The module that beats oneDNN here, if any. The batch has no say, so that it cannot change the rounding."""
    # A counter of operations would not see inside it.
    may_hide = torch.compiler.is_compiling() or not is_in_torch_dispatch_mode()
    if not (x.is_cpu and dtype.itemsize >= 4 and min(weight.shape[:2]) >= 64 and may_hide):
        return None
    has_tiles = weight.shape[2:] == (3, 3) and geometry == [1, 1, 1, 1] and min(x.shape[2:4]) >= 3
    suits = has_tiles and not weight.shape[0] % 16 and not weight.shape[1] % 16
    if suits and not why_untrusted("neurons.checks:winograd", x.device, dtype):
        return "winograd"
    return "patches" if max(_output_shape(x, weight, geometry)[2:4]) <= 4 else None


def _module(method: str) -> Any:
    return importlib.import_module(f"{__package__}.{method}")  # Late, since Numba is slow to load.


@Operator
def multiply(x: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    """`convolve` by the matrix products of the module `method`."""
    out = empty(weight, _output_shape(x, weight, geometry))
    _module(method).convolve(_folded(x), weight, geometry, _folded(out))
    return out


@multiply.registered.register_fake
def _(x: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    return weight.new_empty(_output_shape(x, weight, geometry))


@Operator
def input_gradient(x: Tensor, grad: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    """That of `multiply`."""
    _module(method).input_gradient(_folded(grad), weight, geometry, _folded(out := empty(weight, x.shape)))
    return out


@input_gradient.registered.register_fake
def _(x: Tensor, grad: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    return weight.new_empty(x.shape)


@Operator
def weight_gradient(x: Tensor, grad: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    """That of `multiply`."""
    return _module(method).weight_gradient(_folded(x), _folded(grad), weight, geometry)


@weight_gradient.registered.register_fake
def _(x: Tensor, grad: Tensor, weight: Tensor, geometry: list[int], method: str) -> Tensor:
    return weight.new_empty(weight.shape)


def _output_shape(x: Tensor, weight: Tensor, geometry: list[int]) -> tuple[int, ...]:
    sides = ((x.shape[2 + i] + 2 * geometry[2 + i] - weight.shape[2 + i]) // geometry[i] + 1 for i in range(2))
    return *x.shape[:2], *sides, len(weight)


def _folded(x: Tensor) -> Tensor:
    return x.contiguous().flatten(0, 1)


def _images(x: Tensor, weight: Tensor) -> Tensor:
    """`[T · B, C, H, W]` with the channels last in memory."""
    return _folded(x.to(weight.dtype)).movedim(-1, 1)


def _frames(images: Tensor, like: Tensor) -> Tensor:
    return images.movedim(1, -1).contiguous().unflatten(0, like.shape[:2])
