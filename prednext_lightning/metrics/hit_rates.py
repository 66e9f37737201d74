"""What every test reports about its videos, on torchmetrics, with each video counted once on any number of ranks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from prednext_lightning.errors import InputError


class HitRates(Metric):
    """The share of videos whose own class is among their first K guesses, over all videos and for each class.

    It holds counts, so its memory does not grow with the videos, and a K above the number of guesses takes them all.
    """

    full_state_update = False
    videos: Tensor
    hits: Tensor

    def __init__(self, classes: Sequence[str], ranks: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.classes, self.ranks = list(classes), ranks
        self.add_state("videos", torch.zeros(len(classes), dtype=torch.int64), dist_reduce_fx="sum")
        self.add_state("hits", torch.zeros(len(classes), len(ranks), dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, guesses: Tensor, labels: Tensor) -> None:
        """Count videos from their guessed labels `[N, guesses]`, best first, and their true ones `[N]`."""
        right = guesses == labels[:, None]
        self.videos.index_add_(0, labels, torch.ones_like(labels))
        self.hits.index_add_(0, labels, torch.stack([right[:, :k].any(dim=1) for k in self.ranks.values()], 1).long())

    def compute(self) -> tuple[Tensor, Tensor]:
        """The videos `[classes]` and the hits `[classes, ranks]`."""
        return self.videos, self.hits

    def scores(self) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        """`videos` and each named share: over all classes, and for each class that has videos."""
        videos, hits = self.compute()
        videos, hits = videos.reshape(-1), hits.reshape(-1, len(self.ranks))  # torchmetrics squeezes a lone value.
        if not videos.any():
            raise InputError("No video could be scored. Run `prednext check` on the data.")

        def shares(count: int, right: list[int]) -> dict[str, float]:
            return {"videos": count, **{name: n / count for name, n in zip(self.ranks, right, strict=True)}}

        by_class = zip(self.classes, videos.tolist(), hits.tolist(), strict=True)
        overall = shares(int(videos.sum()), hits.sum(dim=0).tolist())
        return overall, {name: shares(n, right) for name, n, right in by_class if n}
