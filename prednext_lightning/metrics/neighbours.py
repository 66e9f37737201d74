"""Features of whole splits, and the nearest neighbours among them, in bounded memory."""

import warnings
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from prednext_lightning import distributed

_SIMILARITIES_AT_ONCE = 2**26  # 256 MB in float32


class FeatureBank:
    """One feature and one label per video of a split, in the split's order whichever rank computed them."""

    def __init__(self, videos: int, width: int, device: torch.device, dtype: Any) -> None:
        self._features = torch.zeros(videos, width, device=device, dtype=dtype)
        self._labels = torch.zeros(videos, device=device, dtype=torch.int64)
        self._filled = torch.zeros(videos, device=device, dtype=torch.int64)

    def add(self, index: Tensor, features: Tensor, labels: Tensor, scored: Tensor) -> None:
        """Store the scored rows of a batch."""
        index = index[scored]
        self._features[index] = features[scored].to(self._features.dtype)
        self._labels[index] = labels[scored]
        self._filled[index] = 1

    def finish(self) -> tuple[Tensor, Tensor, Tensor]:
        """The features, labels and places in the split of the videos that any rank scored. Call it once."""
        if distributed.world_size() > 1:
            for rows in (self._features, self._labels, self._filled):
                dist.all_reduce(rows)  # One rank wrote each row, and the others hold zeros.
        if not self._features.any():
            warnings.warn(
                "Every video's feature is zero: in evaluation the network is silent, so it tells no videos apart. "
                "Lower v_threshold, or train for longer.",
                stacklevel=1,
            )
        index = self._filled.nonzero().flatten()
        if len(index) == len(self._filled):
            return self._features, self._labels, index
        return self._features[index], self._labels[index], index


def video_feature(features: Tensor) -> Tensor:
    """One feature per video, `[B, D]`, from those of every step of its clips, `[T, B, K, D]`."""
    return features.mean(dim=(0, 2))


def standardise_(features: Tensor, centre: Tensor | None = None) -> Tensor:
    """Centre a set `[N, D]` on its own mean, or on `centre`, and scale its rows to length 1. It changes in place."""
    features -= features.mean(dim=0) if centre is None else centre
    return features.div_(features.norm(dim=1, keepdim=True).clamp_min(torch.finfo(features.dtype).tiny))


def retrieve_(queries: Tensor, gallery: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`nearest`, once each set is standardised in place. A lone query would vanish, so it takes the other centre."""
    standardise_(queries, None if len(queries) > 1 else gallery.mean(dim=0))
    return nearest(queries, standardise_(gallery), k)


def nearest(queries: Tensor, gallery: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The inner products and indices `[Q, k]` of each query's nearest rows, best first; fewer in a small gallery."""
    chunks = queries.split(max(1, _SIMILARITIES_AT_ONCE // len(gallery)))
    with torch.autocast(queries.device.type, enabled=False):
        found = [(chunk @ gallery.T).topk(min(k, len(gallery)), dim=1) for chunk in chunks]
    return torch.cat([each.values for each in found]), torch.cat([each.indices for each in found])
