"""Several batches in one pass, each with its own BatchNorm statistics, so that they share launches and all-reduces."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from prednext_lightning.neurons.norm import BatchNorm

_TORCH_LAYERS = {nn.Conv2d, nn.Linear, nn.ReLU, nn.Sequential, nn.ModuleList}
_OURS = ("neurons.layers", "neurons.norm", "backbones.resnet", "pretrain.heads")


def can_join(modules: Sequence[nn.Module], batches: Sequence[Tensor]) -> bool:
    """Whether the batches have one shape, and only our BatchNorm could mix their samples."""
    if len(batches) < 2 or any(each.shape != batches[0].shape or each.stride(0) == 0 for each in batches):
        return False
    kinds = {type(part) for module in modules for part in module.modules()} - _TORCH_LAYERS
    return all(kind.__module__.removeprefix("prednext_lightning.") in _OURS for kind in kinds)


@contextmanager
def side_by_side(modules: Sequence[nn.Module], batches: int, length: int) -> Iterator[None]:
    """Within it, a batch is that many of that `length`. Running statistics take them in turn."""
    norms = [part for module in modules for part in module.modules() if isinstance(part, BatchNorm)]
    for norm in norms:
        vars(norm)["batches"] = batches, length
    try:
        yield
    finally:
        for norm in norms:
            del vars(norm)["batches"]


def on_each(module: nn.Module, batches: Sequence[Tensor], axis: int) -> list[Tensor]:
    """`module` of each batch, whose samples lie along `axis` before and after it."""
    if not can_join([module], batches):
        return list(map(module, batches))
    with side_by_side([module], len(batches), batches[0].shape[axis]):
        return list(module(torch.cat(list(batches), axis)).chunk(len(batches), axis))
