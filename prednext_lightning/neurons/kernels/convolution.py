"""A convolution over `[T, B, H, W, C]` that keeps its input as uint8. `geometry` is two strides and two paddings."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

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
        if _suits_winograd(kept, weight, ctx.geometry, weight.dtype):
            grad_x = winograd_convolve(grad, weight.flip(2, 3).transpose(0, 1)) if wants_x else None
            return grad_x, None, winograd_weight_gradient(kept, grad, weight) if wants_weight else None, None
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
        if _suits_winograd(x, weight, geometry, dtype):
            return winograd_convolve(x, weight)
        return _frames(F.conv2d(_images(x, weight), weight, None, geometry[:2], geometry[2:]), x)


def _laid_out(x: Tensor, weight: Tensor, geometry: list[int], dtype: torch.dtype) -> Tensor:
    is_winograd = _suits_winograd(x, weight, geometry, dtype)
    return weight.to(dtype, memory_format=torch.preserve_format if is_winograd else torch.channels_last)


def _suits_winograd(x: Tensor, weight: Tensor, geometry: list[int], dtype: torch.dtype) -> bool:
    """Whether Winograd's algorithm beats oneDNN here. The batch has no say, so that it cannot change the rounding."""
    if not (x.is_cpu and dtype.itemsize >= 4 and weight.shape[2:] == (3, 3) and geometry == [1, 1, 1, 1]):
        return False
    pays = min(weight.shape[:2]) >= 64 and x.shape[2] * x.shape[3] >= 64
    # A counter of operations would not see inside it.
    may_hide = torch.compiler.is_compiling() or not is_in_torch_dispatch_mode()
    return pays and may_hide and why_untrusted("neurons.checks:winograd", x.device, dtype) is None


@Operator
def winograd_convolve(x: Tensor, weight: Tensor) -> Tensor:
    from prednext_lightning.neurons.kernels import winograd

    return winograd.convolve(x.contiguous(), weight)


@winograd_convolve.registered.register_fake
def _(x: Tensor, weight: Tensor) -> Tensor:
    return weight.new_empty(*x.shape[:-1], len(weight))


@Operator
def winograd_weight_gradient(x: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    from prednext_lightning.neurons.kernels import winograd

    return winograd.weight_gradient(x.contiguous(), grad.contiguous(), weight)


@winograd_weight_gradient.registered.register_fake
def _(x: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    return weight.new_empty(weight.shape)


def _images(x: Tensor, weight: Tensor) -> Tensor:
    """`[T · B, C, H, W]` with the channels last in memory."""
    return x.to(weight.dtype).contiguous().flatten(0, 1).movedim(-1, 1)


def _frames(images: Tensor, like: Tensor) -> Tensor:
    return images.movedim(1, -1).contiguous().unflatten(0, like.shape[:2])
