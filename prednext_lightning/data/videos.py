"""The data module that every video data set builds on."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.data.index import bad_files
from prednext_lightning.data.index.table import VideoTable
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.shares import Shares
from prednext_lightning.data.loading.batches import training_batch
from prednext_lightning.data.loading.video_samples import EvaluationClips, TrainingClips
from prednext_lightning.data.media import VIDEOS
from prednext_lightning.data.recordings import RecordingDataModule
from prednext_lightning.data.request import ClipRequest, Recipe, TrainBatch
from prednext_lightning.errors import VideoError
from prednext_lightning.video.augmentation import Augmentation, centre_crop
from prednext_lightning.video.clips import fill_clips
from prednext_lightning.video.colour import MEAN, STD
from prednext_lightning.video.reader import Backend, require_backend
from prednext_lightning.video.sampling import ClipSettings, evenly, usual_rate

_PAPER_AUGMENTATION = Augmentation()
_RATES_READ = 1001


class VideoDataModule(RecordingDataModule[VideoTable]):
    """Turns a data set's lists into batches of clips. A subclass only says what the lists hold.

    Args:
        root: The data set's folder.
        frames: Frames in a clip. Like stride, size and fps, it defaults to the checkpoint's value in evaluation,
            and otherwise to the data set's recipe.
        stride: Distance between a clip's frames.
        size: Height and width of a clip, in pixels.
        fps: Treat every video as if it had this frame rate, so that a stride is the same time in all of them.
            For your own videos it defaults to their median rate. The official sets count frames, as the papers do.
        batch_size: Training samples in a batch, in total over all ranks. An evaluation batch holds as many clips.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        backend: The video decoder.
        augmentation: How training views are made.
        clips_per_video: Training samples drawn from each video in an epoch.
        skip_bad_files: Go on however many listed videos are missing or unreadable. Results count them.
        tuning_share: Hold this share of each class's training recordings out, and score them in place of the
            validation and test videos. Choose your settings on these.
        label_share: A model that needs labels gets only this share of each class's training recordings.
        share_seed: Draws those two shares, and the folds.
        folds: Cross-validate: divide the videos into this many parts by group.
        fold: The part that is scored, from 0. The others are trained on.
    """

    medium = VIDEOS
    recipe = Recipe(ClipSettings(frames=16, stride=2, size=128), pretrain_epochs=200, finetune_epochs=100)
    short_ones = "are sampled evenly"

    def __init__(
        self,
        root: str | Path,
        frames: int | None = None,
        stride: int | None = None,
        size: int | None = None,
        fps: float | None = None,
        batch_size: int = 128,
        num_workers: int | None = None,
        backend: Backend = "av",
        augmentation: Augmentation = _PAPER_AUGMENTATION,
        clips_per_video: int = 1,
        skip_bad_files: bool = False,
        tuning_share: float = 0.0,
        label_share: float = 1.0,
        share_seed: int = 0,
        folds: int | None = None,
        fold: int | None = None,
    ) -> None:
        self.frames, self.stride, self.size, self.fps = frames, stride, size, fps
        self.backend = backend
        shares = Shares(tuning_share, label_share, share_seed, folds, fold)
        super().__init__(root, batch_size, num_workers, augmentation, skip_bad_files, clips_per_video, shares)

    def catalogue(self) -> Catalogue:
        require_backend(self.backend)
        return super().catalogue()

    def settle(self, table: VideoTable) -> None:
        """Take the usual rate of these videos, unless the user or a checkpoint has one, or counted frames."""
        if self.official or self.fps is not None or "fps" in (self.request.clip or {}):
            return
        if self.past.is_resumed:
            self.clip["fps"] = self.past.trainings[-1].get("fps")
        else:
            self.clip["fps"] = usual_rate(map(table.info, evenly(len(table), min(len(table), _RATES_READ))))

    def differs_from(self, training: Mapping[str, Any]) -> bool:
        return training.get("fps") != self.clip["fps"]

    def check_request(self) -> None:
        if self.request.next_clip_gap is not None:
            ClipSettings(**self.clip).next_clip_shift(self.request.next_clip_gap)

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> VideoTable:
        return VideoTable(self.root, entries, labels)

    def judge(self, table: VideoTable, split: Split) -> None:
        super().judge(table, split)
        if self.backend == "decord":
            bad_files.refuse_what_decord_cannot_read(table)

    def samples_of(self, table: VideoTable, request: ClipRequest) -> TrainingClips:
        clip = ClipSettings(**self.clip)
        return TrainingClips(table, clip, request, self.backend, self.augmentation, self.clips_per_video)

    def evaluation_samples(self, split: Split) -> EvaluationClips:
        return EvaluationClips(self.table(split), ClipSettings(**self.clip), self.request, self.backend, split=split)

    def finish_training_batch(self, loaded: dict[str, Any]) -> TrainBatch:
        return training_batch(loaded, self.clip["frames"], self.augmentation, len(self.classes))

    def lengths(self, table: VideoTable, index: int) -> tuple[int, int, int, str]:
        clip = ClipSettings(**self.clip)
        return len(table.video(index, clip.fps).timeline), clip.span, clip.span + clip.next_clip_shift(0), "frames"

    def picture(self, frame: Tensor) -> NDArray[np.uint8]:
        return ((frame * STD + MEAN) * 255).round().clamp(0, 255).to(torch.uint8).movedim(0, -1).numpy()

    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        video = self.table(split).video(index, None)
        frame = torch.zeros(1, 1, size, size, 3, dtype=torch.uint8)
        middle = video.timeline[evenly(len(video.timeline), 1)][None]
        with suppress(VideoError):  # A black frame is better than losing the test's scores.
            fill_clips(frame, video.path, video.info, middle, [centre_crop(*video.info.shape)], self.backend)
        return frame[0, 0].numpy()
