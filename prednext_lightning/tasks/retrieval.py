"""Nearest-neighbour evaluation of a backbone."""

from pathlib import Path
from typing import NamedTuple

from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from prednext_lightning.data.request import ClipRequest, EvalBatch
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.neighbours import FeatureBank, retrieve_, video_feature
from prednext_lightning.tasks.task import AnyBackbone, Guesses, Task

_RANKS = {f"recall@{k}": k for k in (1, 5, 10, 20)}


class Neighbours(NamedTuple):
    """What a retrieval test found, by each video's place in its split."""

    queries: Tensor  # [Q], the test videos that were scored
    found: Tensor  # [Q, K], each one's nearest training videos, best first
    similarities: Tensor  # [Q, K]


class Retrieval(Task):
    """Query the training videos with each test video. R@K is the share with one of its class among the K nearest.

    A video's feature is the backbone's output, averaged over time and over its clips.

    Args:
        backbone: The network. Unset, it is the one saved in `pretrained`.
        pretrained: Any checkpoint of this package. Unset, the backbone is scored as it is given, but not before
            its BatchNorm has seen data.
        clips: Evenly spaced clips of each video.
        frames: If set, a video is instead one clip of this many frames, spread over its whole length.
        allow_seen_videos: Score even test videos that the checkpoint or an ancestor trained on, or
            that are among the training videos.
    """

    def __init__(
        self,
        backbone: AnyBackbone | None = None,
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
        self.neighbours: Neighbours | None = None
        self._banks: list[FeatureBank] = []

    def clip_request(self, stage: str) -> ClipRequest:
        if stage == TrainerFn.FITTING:
            raise InputError("Retrieval has nothing to train. Run it with `prednext test`.")
        clip = self.clip_defaults(stage)
        return ClipRequest(labelled=True, gallery=True, test_clips=self.clips, test_frames=self.frames, clip=clip)

    def on_test_start(self) -> None:
        sampling = {"clips": self.clips} if self.frames is None else {"frames": self.frames}
        self.begin_results(sampling, self.allow_seen_videos, gallery=True)
        self._refuse_unsettled()
        self._banks = [
            FeatureBank(len(loader.dataset), self.backbone.out_features, self.device, self.dtype)
            for loader in self.trainer.test_dataloaders  # type: ignore[union-attr]
        ]

    def test_step(self, batch: EvalBatch, batch_idx: int, dataloader_idx: int = 0) -> dict[str, Tensor]:
        features = self.clip_features(batch)
        self._banks[dataloader_idx].add(batch["index"], video_feature(features), batch["labels"], batch["scored"])
        return {"features": features}

    def on_test_epoch_end(self) -> None:
        (gallery, gallery_labels, gallery_index), (queries, labels, index) = (bank.finish() for bank in self._banks)
        self._banks = []
        if not len(gallery) or not len(queries):
            raise InputError(f"Retrieval read {len(gallery)} training and {len(queries)} test videos, and needs both.")
        similarities, found = retrieve_(queries, gallery, max(_RANKS.values()))
        self.neighbours = Neighbours(index, gallery_index[found], similarities)
        self.guesses = Guesses(index, gallery_labels[found[:, 0]], similarities[:, 0])
        # Every rank has ranked every query.
        recall = HitRates(self.datamodule.classes, _RANKS, sync_on_compute=False).to(self.device)
        recall.update(gallery_labels[found], labels)
        self.results["gallery_videos"] = len(gallery)
        self.report(recall)

    def _refuse_unsettled(self) -> None:
        """Under BatchNorm's initial statistics hardly a neuron fires, and any method would beat that baseline."""
        variances = [buffer for name, buffer in self.backbone.named_buffers() if name.endswith("running_var")]
        if variances and not self.provenance.history and all((each == 1).all() for each in variances):
            raise InputError(
                "This backbone's BatchNorm has seen no data, so its score would be far too low. Give "
                "--model.pretrained. For a baseline of random weights, pretrain for a few steps with --model.lr 0."
            )
