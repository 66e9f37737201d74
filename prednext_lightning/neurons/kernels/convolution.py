"""A convolution over `[T, B, H, W, C]` that keeps its input as uint8. `geometry` is two strides and two paddings."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode


class Convolution(torch.autograd.Function):
    """`convolve`, which saves `kept`, a smaller copy of `x`, for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kept: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
        if not _suits_winograd(x, weight, geometry):
            weight = weight.contiguous(memory_format=torch.channels_last)  # once, for the backward pass too
        ctx.save_for_backward(kept, weight)
        ctx.geometry = geometry
        return convolve(x, weight, geometry)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kept, weight = ctx.saved_tensors
        wants_x, wants_weight = ctx.needs_input_grad[0], ctx.needs_input_grad[2]
        if _suits_winograd(kept, weight, ctx.geometry):
            grad_x = winograd_convolve(grad, weight.flip(2, 3).transpose(0, 1)) if wants_x else None
            return grad_x, None, winograd_weight_gradient(kept, grad, weight) if wants_weight else None, None
        settings = None, ctx.geometry[:2], ctx.geometry[2:], [1, 1], False, [0, 0], 1, [wants_x, wants_weight, False]
        images = _images(grad, weight), _images(kept, weight)
        grad_x, grad_weight, _ = torch.ops.aten.convolution_backward(*images, weight, *settings)
        return _frames(grad_x, kept) if wants_x else None, None, grad_weight if wants_weight else None, None


def convolve(x: Tensor, weight: Tensor, geometry: list[int]) -> Tensor:
    """The contiguous output, in the dtype of `weight`."""
    with torch.autocast(x.device.type, enabled=False):
        if _suits_winograd(x, weight, geometry):
            return winograd_convolve(x, weight)
        return _frames(F.conv2d(_images(x, weight), weight, None, geometry[:2], geometry[2:]), x)


def _suits_winograd(x: Tensor, weight: Tensor, geometry: list[int]) -> bool:
    """Whether Winograd's algorithm beats oneDNN here. The batch has no say, so that it cannot change the rounding."""
    fits = x.is_cpu and weight.itemsize >= 4 and weight.shape[2:] == (3, 3) and geometry == [1, 1, 1, 1]
    pays = min(weight.shape[:2]) >= 64 and x.shape[2] * x.shape[3] >= 64
    # A counter of operations would not see inside it.
    return fits and pays and (torch.compiler.is_compiling() or not is_in_torch_dispatch_mode())


@torch.library.custom_op("prednext::winograd_convolve", mutates_args=())
def winograd_convolve(x: Tensor, weight: Tensor) -> Tensor:
    from prednext_lightning.neurons.kernels import winograd

    return winograd.convolve(x.contiguous(), weight)


@winograd_convolve.register_fake
def _(x: Tensor, weight: Tensor) -> Tensor:
    return weight.new_empty(*x.shape[:-1], len(weight))


@torch.library.custom_op("prednext::winograd_weight_gradient", mutates_args=())
def winograd_weight_gradient(x: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    from prednext_lightning.neurons.kernels import winograd

    return winograd.weight_gradient(x.contiguous(), grad.contiguous(), weight)


@winograd_weight_gradient.register_fake
def _(x: Tensor, grad: Tensor, weight: Tensor) -> Tensor:
    return weight.new_empty(weight.shape)


def _images(x: Tensor, weight: Tensor) -> Tensor:
    """`[T · B, C, H, W]` with the channels last in memory."""
    return x.to(weight.dtype).contiguous().flatten(0, 1).movedim(-1, 1)


def _frames(images: Tensor, like: Tensor) -> Tensor:
    return images.movedim(1, -1).contiguous().unflatten(0, like.shape[:2])
