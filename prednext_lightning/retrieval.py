"""Nearest-neighbour evaluation of a backbone."""

from pathlib import Path

import torch
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn
from torchmetrics.aggregation import MeanMetric

from prednext_lightning.data.request import ClipRequest, EvalBatch
from prednext_lightning.errors import InputError
from prednext_lightning.neighbours import FeatureBank, nearest, standardise_
from prednext_lightning.task import Task

RECALL_AT = (1, 5, 10, 20)


class Retrieval(Task):
    """Query the training videos with each test video. R@K is the share with one of its class among the K nearest.

    A video's feature is the backbone's output, averaged over time and over its clips.

    Args:
        backbone: The network. Unset, it is the one saved in `pretrained`.
        pretrained: Any checkpoint of this package. Unset, the backbone is scored as it is given.
        clips: Evenly spaced clips of each video.
        frames: If set, a video is instead one clip of this many frames, spread over its whole length.
        allow_seen_videos: Score even test videos that the checkpoint or an ancestor trained on.
    """

    def __init__(
        self,
        backbone: nn.Module | None = None,
        pretrained: str | Path | None = None,
        clips: int = 10,
        frames: int | None = None,
        allow_seen_videos: bool = False,
    ) -> None:
        if clips < 1 or (frames is not None and frames < 1):
            raise InputError(f"clips and frames must be at least 1: got {clips} and {frames}.")
        super().__init__(backbone, pretrained)
        self.clips = clips
        self.frames = frames
        self.allow_seen_videos = allow_seen_videos
        self._banks: list[FeatureBank] = []

    def embed(self, batch: EvalBatch) -> Tensor:
        """One feature `[B, D]` per video, before centring."""
        return self.clip_features(batch).mean(dim=(0, 2))

    def clip_request(self, stage: str) -> ClipRequest:
        if stage == TrainerFn.FITTING:
            raise InputError("Retrieval has nothing to train. Run it with `prednext test`.")
        return ClipRequest(
            labelled=True, gallery=True, test_clips=self.clips, test_frames=self.frames, clip=self.provenance.clip
        )

    def on_test_start(self) -> None:
        sampling = {"clips": self.clips} if self.frames is None else {"frames": self.frames}
        self.results = {"seen_videos": self.count_seen_videos(self.allow_seen_videos), **sampling}
        dtype = torch.promote_types(self.dtype, torch.float32)  # type: ignore[arg-type]
        self._banks = [
            FeatureBank(len(loader.dataset), self.backbone.out_features, self.device, dtype)
            for loader in self.trainer.test_dataloaders  # type: ignore[union-attr]
        ]

    def test_step(self, batch: EvalBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._banks[dataloader_idx].add(batch["index"], self.embed(batch), batch["labels"], batch["scored"])

    def on_test_epoch_end(self) -> None:
        (gallery, gallery_labels, _), (queries, labels, _) = (bank.finish() for bank in self._banks)
        self._banks = []
        if not len(gallery) or not len(queries):
            raise InputError(f"Retrieval read {len(gallery)} training and {len(queries)} test videos, and needs both.")
        standardise_(queries, gallery)
        _, neighbours = nearest(queries, gallery, max(RECALL_AT))
        matches = gallery_labels[neighbours] == labels[:, None]
        scores = {"videos": len(queries), **{f"recall@{k}": _share(matches[:, :k].any(dim=1)) for k in RECALL_AT}}
        self.results = {**scores, "gallery_videos": len(gallery), **self.results}
        self.log_agreed(scores)


def _share(hits: Tensor) -> float:
    metric = MeanMetric(sync_on_compute=False).to(hits.device)  # Every rank has ranked every query.
    metric.update(hits.float())
    return metric.compute().item()
