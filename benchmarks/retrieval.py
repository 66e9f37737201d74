"""The time and memory that ranking takes at the size of Kinetics, beyond the features themselves.

python -m benchmarks.retrieval
"""

import argparse
import resource
import time

import torch

from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.neighbours import FeatureBank, retrieve_


def filled(videos: int) -> FeatureBank:
    bank = FeatureBank(videos, 512, torch.device("cpu"), torch.float32)
    for index in torch.arange(videos).split(1000):
        bank.add(index, torch.rand(len(index), 512), index % 400, torch.ones(len(index), dtype=torch.bool))
    return bank


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=20_000)
    parser.add_argument("--gallery", type=int, default=240_000)
    options = parser.parse_args()
    banks = filled(options.queries), filled(options.gallery)
    before, start = peak_megabytes(), time.perf_counter()
    (queries, labels, _), (gallery, gallery_labels, _) = (bank.finish() for bank in banks)
    recall = HitRates(list(map(str, range(400))), {"recall@1": 1, "recall@20": 20})
    recall.update(gallery_labels[retrieve_(queries, gallery, 20)[1]], labels)
    print(recall.scores()[0])
    print(f"{time.perf_counter() - start:.0f} s and {peak_megabytes() - before:.0f} MB beyond the features")


if __name__ == "__main__":
    main()
