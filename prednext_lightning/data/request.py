"""What a data module tells a model, what the model asks for, and the batches that it gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Recipe:
    """A data set's defaults: a dataclass of clip settings, the epochs, and a network's and `Finetune`'s settings."""

    clip: Any = None
    pretrain_epochs: int | None = None
    finetune_epochs: int | None = None
    stem: str = "standard"
    optimizer: str = "adamw"
    label_smoothing: float = 0.0
    channels: int = 3


@dataclass(frozen=True)
class DataDescription:
    """What a model trains on: the names that labels index, a frame's channels, the clip settings and the recipe."""

    classes: Sequence[str]
    channels: int = 3
    clip: Mapping[str, Any] | None = None
    recipe: Recipe = Recipe()
    videos: int | None = None


@dataclass(frozen=True)
class ClipRequest:
    """A model's needs, which a data module reads from `model.clip_request(stage)`.

    Attributes:
        views: Augmented views of each training video.
        colour: Whether training views get the whole augmentation, or only the crop and the flip.
        labelled: Whether the videos must have labels.
        next_clip_gap: If not None, each view comes with its next clip, which starts `frames * stride` frames
            after the view does, plus this many.
        test_clips: Evenly spaced clips of each test video. Validation takes as many.
        test_frames: If not None, a test video is instead one clip of this many frames, spread over its whole length.
        gallery: Whether testing also needs the training videos, sampled as test videos are.
        clip: A checkpoint's clip settings. They replace the data set's recipe, but never what the user gave.
        classes: A checkpoint's class names, which the labels must then index.
    """

    views: int = 1
    colour: bool = False
    labelled: bool = False
    next_clip_gap: int | None = None
    test_clips: int = 3
    test_frames: int | None = None
    gallery: bool = False
    clip: Mapping[str, Any] | None = None
    classes: Sequence[str] | None = None


@runtime_checkable
class AsksForClips(Protocol):
    """A model that says what its batches must hold."""

    def clip_request(self, stage: str) -> ClipRequest: ...


@runtime_checkable
class FollowsData(Protocol):
    """A model whose parts depend on its training data."""

    def prepare_for(self, data: DataDescription) -> None: ...


class Past(NamedTuple):
    """What a model's weights trained on, which its data must split and sample in the same way."""

    trainings: Sequence[Mapping[str, Any]] = ()  # the `data` of each entry of its history
    trained_on: NDArray[np.int64] = np.empty(0, np.int64)
    is_resumed: bool = False  # whether the last of them goes on now


@runtime_checkable
class HasPast(Protocol):
    """A model that keeps a record of its trainings."""

    def past(self) -> Past: ...


class Sample(NamedTuple):
    """A few clips of the training videos, or of all where none are for training."""

    clips: Tensor  # [T, B, C, H, W]
    video_ids: Tensor  # the identities of their videos


@runtime_checkable
class Calibrates(Protocol):
    """A model that may need to see some clips before it runs. `draw` gives about as many as it is asked for."""

    def calibrate(self, draw: Callable[[int], Sample]) -> None: ...


class TrainBatch(TypedDict):
    """This rank's share of a training batch, normalised and on the device."""

    views: list[Tensor]  # each [T, B, C, H, W]
    next_views: NotRequired[list[Tensor]]  # each view's next clip, augmented as that view is
    labels: Tensor  # [B], -1 where a video has none; or [B, classes], each class's share in a mixed clip


class EvalBatch(TypedDict):
    """Some evaluation videos, normalised and on the device."""

    clips: Tensor  # [T, B, K, C, H, W] for K clips of each of B videos; flatten(1, 2) copies nothing
    labels: Tensor  # [B], -1 where a video has none
    index: Tensor  # [B], each video's place in its split
    scored: Tensor  # [B] bool, False for a row that only pads the ranks or whose file failed
