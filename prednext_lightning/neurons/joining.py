"""Several batches in one pass, each with its own BatchNorm statistics, so that they share launches and all-reduces."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from prednext_lightning.neurons.norm import BatchNorm
from prednext_lightning.neurons.unit import is_hooked

_TORCH_LAYERS = {nn.Conv2d, nn.Linear, nn.ReLU, nn.Sequential, nn.ModuleList}
_OURS = {"neurons.layers", "neurons.norm", "backbones.resnet", "pretrain.heads"}


def can_join(modules: Sequence[nn.Module], batches: Sequence[Tensor]) -> bool:
    """Whether the batches have one shape, only our BatchNorm could mix their samples, and no hook would notice."""
    if len(batches) < 2 or any(each.shape != batches[0].shape or each.stride(0) == 0 for each in batches):
        return False
    parts = [part for module in modules for part in module.modules()]
    sources = {kind.__module__.removeprefix("prednext_lightning.") for kind in set(map(type, parts)) - _TORCH_LAYERS}
    return sources <= _OURS and not any(map(is_hooked, parts))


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
