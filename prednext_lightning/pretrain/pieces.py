"""Gradient caching (Gao et al. 2021): a loss sees the whole batch, while the backbone holds one piece at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def in_pieces[R](call: Callable[[Tensor], R], network: nn.Module, clips: Tensor, size: int | None) -> list[R]:
    """`call` on nearly equal pieces of at most `size` clips. The backward pass runs each once more, in turn."""
    if size is None or clips.shape[1] <= size:
        return [call(clips)]
    pieces = clips.tensor_split(-(-clips.shape[1] // size), 1)
    if not torch.is_grad_enabled():
        return list(map(call, pieces))
    return [
        checkpoint(call, each, use_reentrant=False, context_fn=lambda: (nullcontext(), _spare_buffers(network)))
        for each in pieces
    ]


@contextmanager
def _spare_buffers(network: nn.Module) -> Iterator[None]:
    """Within it `network` has copies of its buffers, so that a repeated pass leaves the running statistics."""
    own = [(part, *each) for part in network.modules() for each in part.named_buffers(recurse=False)]
    for part, name, buffer in own:
        setattr(part, name, buffer.clone())
    try:
        yield
    finally:
        for part, name, buffer in own:
            setattr(part, name, buffer)
