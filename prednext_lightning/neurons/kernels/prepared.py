"""A convolution whose weights are laid out once, for a stream. With one frame, laying them out is most of the time."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from prednext_lightning.neurons.kernels import convolution


def prepared(x: Tensor, weight: Tensor, geometry: list[int]) -> Callable[[Tensor], Tensor]:
    """`convolution.convolve` for inputs like `x`. On one frame, neither Winograd nor skipping zeros is faster."""
    weight = weight.detach().to(x.dtype, memory_format=torch.channels_last, copy=True)
    if not (x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available()):
        return partial(convolution.convolve, weight=weight, geometry=geometry, dtype=x.dtype)
    settings = geometry[2:], geometry[:2], [1, 1], 1
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *settings, list(x[0].movedim(-1, 1).shape))

    def convolve(x: Tensor) -> Tensor:
        images = torch.ops.mkldnn._convolution_pointwise(x[0].movedim(-1, 1), packed, None, *settings, "none", [], "")
        return images.movedim(1, -1).contiguous()[None]

    return convolve
