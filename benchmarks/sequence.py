"""A training step on sequential CIFAR-10 under our Trainer, beside the same network on SpikingJelly in a bare loop."""

import argparse
import copy
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningDataModule
from spikingjelly.activation_based import functional, layer
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks import in_turns
from benchmarks.jelly_self_prediction import SCLIFNode, SLIFNode
from benchmarks.network_setup import machine, mixed_precision
from prednext_lightning import Finetune, ImageFolder
from prednext_lightning.backbones import CIFAR10NetSeq
from prednext_lightning.data import ClipRequest, DataDescription
from prednext_lightning.neurons import CLIF, LIF

NEURONS = {"S-LIF": (LIF, SLIFNode), "S-CLIF": (CLIF, SCLIFNode)}


class OneBatch(LightningDataModule):
    """Neither side loads anything while it is timed."""

    def __init__(self, batch: dict) -> None:
        super().__init__()
        self.batch = batch

    def train_dataloader(self) -> DataLoader:
        return DataLoader([self.batch] * 1000, batch_size=None)


def jelly_network(ours: CIFAR10NetSeq, node: type[nn.Module], classes: int) -> nn.Sequential:
    """It has the weights of `ours`, and maps `[T, B, 3, 32]` to logits `[T, B, classes]`."""
    layers: list[nn.Module] = []
    for stage in ours.stages:
        for unit in stage:
            conv = layer.Conv1d(unit.conv.in_channels, width := unit.conv.out_channels, 3, padding=1, bias=False)
            conv.weight.data.copy_(unit.conv.weight.squeeze(2))
            layers += [conv, layer.BatchNorm1d(width), node()]
        layers.append(layer.AvgPool1d(2))
    dense = copy.deepcopy(ours.dense.linear)
    dense.weight.data = dense.weight.unflatten(1, (8, width)).mT.flatten(1).contiguous().detach()
    network = nn.Sequential(*layers, layer.Flatten(), dense, node(), nn.Linear(2 * width, classes))
    functional.set_step_mode(network, "m")
    return network


def check_same(ours: CIFAR10NetSeq, theirs: nn.Sequential, columns: Tensor) -> None:
    ours, theirs, columns = copy.deepcopy(ours).double(), copy.deepcopy(theirs)[:-1].double(), columns[:, :4].double()
    first, second = ours(columns), theirs(columns.squeeze(-1))
    assert first.any() and torch.equal(first, second)
    for features in (first, second):
        features.sum().backward()
    torch.testing.assert_close(ours.stages[0][0].conv.weight.grad.squeeze(2), theirs[0].weight.grad)


def jelly_step(network: nn.Module, optimizer: torch.optim.Optimizer, columns: Tensor, labels: Tensor) -> None:
    with mixed_precision(columns):
        loss = F.cross_entropy(network(columns).mean(0), labels, label_smoothing=0.1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    functional.reset_net(network)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("images", type=Path, help="any images in class folders")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="cpu or cuda")
    parser.add_argument("--width", type=int, default=128, help="channels")
    parser.add_argument("--batch", type=int, default=128, help="images in a step")
    parser.add_argument("--repeats", type=int, default=3, help="timed steps, after one to warm up")
    args = parser.parse_args()
    images = ImageFolder(args.images, size=32, columns=True, batch_size=args.batch, num_workers=0)
    images.setup("fit", ClipRequest(labelled=True))
    batch = images.on_after_batch_transfer(next(iter(images.train_dataloader())))
    columns, labels = batch["views"][0].squeeze(-1).contiguous().to(args.device), batch["labels"].to(args.device)

    print(f"{machine(args.device)}; width {args.width}, batch {args.batch}")
    for name, (kind, node) in NEURONS.items():
        ours = CIFAR10NetSeq(args.width, kind(self_prediction=True))
        theirs = jelly_network(ours, node, len(images.classes))
        check_same(ours, theirs, batch["views"][0])
        optimizer = torch.optim.SGD(theirs.to(args.device).parameters(), 0.1, 0.9)
        step = partial(jelly_step, theirs, optimizer, columns, labels)
        model, data = Finetune(ours, optimizer="sgd", label_smoothing=0.1), OneBatch(batch)
        model.prepare_for(DataDescription(images.classes))
        in_turns.report(name, *in_turns.seconds_per_step(model, data, step, args.device, args.repeats))


if __name__ == "__main__":
    main()
