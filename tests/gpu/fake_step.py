"""Prints the operations in a whole step of each objective on fake CUDA tensors. It fails if the host would wait."""

import json
from collections import Counter
from unittest import mock

import torch
import torch.distributed as dist
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from prednext_lightning import BYOL, BarlowTwins, MoCo, PredNext, SimCLR, SimSiam
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.loading.batches import training_batch
from prednext_lightning.jit import trust
from prednext_lightning.video.augmentation import Augmentation
from prednext_lightning.video.colour import apply

aten = torch.ops.aten
GPU = torch.device("cuda", 0)


class Watch(TorchDispatchMode):
    """Fake tensors themselves refuse to be read, and to be mixed across devices."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        out = op(*args, **(kwargs or {}))
        devices = {each.device.type for each in tree_leaves((args, out)) if isinstance(each, torch.Tensor)}
        if op in (aten._to_copy.default, aten.copy_.default) and len(devices) > 1:
            assert (kwargs or {}).get("non_blocking") or args[2:] == (True,), f"{op} waits for the GPU"
        elif "cuda" in devices and not op.is_view and op.namespace != "prim" and "empty" not in op.__name__:
            self.counts[op.namespace] += 1
        return out


@torch.no_grad()
def walk_backward(loss):
    """`loss.backward()`, whose own engine would ask the driver for streams."""
    waiting = {loss.grad_fn: {0: torch.ones_like(loss)}}
    while waiting:
        node = max(waiting, key=lambda each: -1 if hasattr(each, "variable") else each._sequence_nr())
        arrived = waiting.pop(node)
        if hasattr(node, "variable"):
            node.variable.grad = arrived[0]
            continue
        grads = getattr(node, "apply", node)(*map(arrived.get, range(len(node._input_metadata))))
        grads = grads if isinstance(grads, tuple) else (grads,)
        if hasattr(node, "apply"):  # It has edges for its tensors alone.
            wanted = iter(each for each, needed in zip(grads, node.needs_input_grad, strict=False) if needed)
            grads = [earlier and next(wanted) for earlier, _ in node.next_functions]
        for (earlier, place), grad in zip(node.next_functions, grads, strict=True):
            if earlier is not None and grad is not None:
                form, sums = earlier._input_metadata[place], waiting.setdefault(earlier, {})
                grad = grad.sum_to_size(form.shape).to(form.dtype)
                sums[place] = sums[place] + grad if place in sums else grad


def count_step(kind):
    model = kind(backbone=SEWResNet(width=4), auxiliary=PredNext())
    with FakeTensorMode():
        with torch.device(GPU):
            for part in model.modules():
                for name, each in part.named_parameters(recurse=False):
                    setattr(part, name, torch.nn.Parameter(torch.empty(each.shape), each.requires_grad))
                for name, each in part.named_buffers(recurse=False):
                    setattr(part, name, torch.empty(each.shape, dtype=each.dtype))
            loaded = {"pixels": torch.empty(2, 2, 8, 32, 32, 3, dtype=torch.uint8), "colour": torch.empty(2, 2, 5, 10)}
            loaded["labels"] = torch.zeros(2, dtype=torch.int64)
        optimizer = model.optimisation.configure(model, 10)["optimizer"]
        model.trainer, model.log_dict = mock.MagicMock(optimizers=[optimizer]), mock.Mock()

        def backward():
            torch.set_autocast_enabled("cuda", True)  # `torch.autocast` would look for a GPU.
            loss = model.training_step(training_batch(loaded, 4, Augmentation(), 0), 0)["loss"]
            torch.set_autocast_enabled("cuda", False)
            torch.clear_autocast_cache()
            walk_backward(loss)

        for _ in range(2):  # The first makes the optimiser's state.
            model._losses = type(model._losses)()  # Losses arrive a step late, and fake ones cannot be read.
            with Watch() as watch:
                optimizer.zero_grad()
                model.optimizer_step(0, 0, optimizer, backward)
    return watch.counts


if __name__ == "__main__":
    trust._verdict = lambda *arguments: None
    apply._kernel = lambda device: lambda *tensors: None
    torch.cuda.current_stream = mock.Mock()
    counts = {kind.__name__: count_step(kind) for kind in (SimSiam, SimCLR, MoCo, BYOL, BarlowTwins)}
    dist.init_process_group("fake", rank=0, world_size=8, store=FakeStore())
    print(json.dumps(counts | {"SimSiam on 8 ranks": count_step(SimSiam)}))
