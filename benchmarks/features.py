"""How good a backbone's features are on UCF101, and what they cost: R@1, a ridge probe and the energy of a clip.

python -m benchmarks.features --root DIR --weights timm/resnet18.tv_in1k --levels 0 1 4
"""

import argparse
import time

import torch
from torch import nn

from prednext_lightning import UCF101, Retrieval
from prednext_lightning.backbones import ConvertedResNet
from prednext_lightning.backbones.energy import EnergyMeter
from prednext_lightning.data import ClipRequest
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.metrics.neighbours import retrieve_, video_feature
from prednext_lightning.neurons import RoundingIF

PENALTIES = [10, 30, 100, 300, 1000, 3000, 10000]


def features(model, data, split):
    batches = map(data.on_after_batch_transfer, data.split_dataloader(split))
    rows = [(video_feature(model.clip_features(batch)), batch["labels"]) for batch in batches]
    return [torch.cat(each) for each in zip(*rows, strict=True)]


def ridge_top1(known, labels, new, new_labels, penalty):
    mean, spread = known.mean(0), known.std(0) + 1e-3
    known, new = (known - mean) / spread, (new - mean) / spread
    targets = nn.functional.one_hot(labels).float()
    weights = torch.linalg.solve(known.T @ known + penalty * torch.eye(len(mean)), known.T @ targets)
    return ((new @ weights + targets.mean(0)).argmax(1) == new_labels).float().mean().item()


def chosen_penalty(train, labels, entries):
    """By recordings held out of the training list, in four draws."""
    draws = [torch.tensor(Holdout(0.25, seed).held_out(entries, {})) for seed in range(4)]

    def score(penalty):
        return sum(ridge_top1(train[~held], labels[~held], train[held], labels[held], penalty) for held in draws)

    return max(PENALTIES, key=score)


@torch.no_grad()
def measure(model, data, name):
    start = time.perf_counter()
    model.eval().calibrate(data.sample)
    calibration = (
        f"calibrated in {time.perf_counter() - start:.0f} s to {model.calibration.cosine:.2f}"
        if model.calibration
        else ""
    )
    (train, labels), (test, test_labels) = (features(model, data, split) for split in ("train", "test"))
    probe = ridge_top1(
        train, labels, test, test_labels, chosen_penalty(train, labels, data.catalogue().splits["train"])
    )
    recall = (labels[retrieve_(test, train, 1)[1][:, 0]] == test_labels).float().mean()
    meter = EnergyMeter(model.backbone)
    for clip in data.sample(8).clips.split(1, dim=1):
        meter.add(clip)
    total = meter.layers()[-1]
    print(
        f"{name:<12} R@1 {recall:.1%}  probe {probe:.1%}  {total.firing_rate:.2f} spikes per neuron and step  "
        f"{total.joules * 1e3:.2f} mJ  {calibration}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", required=True)
    parser.add_argument("--weights", required=True, help="A checkpoint, or a ReLU ResNet.")
    parser.add_argument("--depth", type=int, default=18)
    parser.add_argument("--levels", type=int, nargs="*", default=[], help="Of a ReLU ResNet's neurons; 0 keeps ReLU.")
    options = parser.parse_args()
    data = UCF101(options.root, frames=8, stride=4, size=112, batch_size=4)
    data.setup("test", ClipRequest(labelled=True, gallery=True, test_clips=1))
    for levels in options.levels:
        backbone = ConvertedResNet(options.depth, neuron=RoundingIF(levels) if levels else nn.ReLU())
        measure(Retrieval(backbone, options.weights), data, f"{levels} levels" if levels else "ReLU")
    if not options.levels:
        measure(Retrieval(pretrained=options.weights), data, "as saved")


if __name__ == "__main__":
    main()
