"""What a model asks of its data, and the batches that it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from torch import Tensor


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


class TrainBatch(TypedDict):
    """This rank's share of a training batch, normalised and on the device."""

    views: list[Tensor]  # each [T, B, 3, H, W]
    next_views: NotRequired[list[Tensor]]  # each view's next clip, augmented as that view is
    labels: Tensor  # [B], -1 where a video has none; or [B, classes], each class's share in a mixed image


class EvalBatch(TypedDict):
    """Some evaluation videos, normalised and on the device."""

    clips: Tensor  # [T, B, K, 3, H, W] for K clips of each of B videos; flatten(1, 2) copies nothing
    labels: Tensor  # [B], -1 where a video has none
    index: Tensor  # [B], each video's place in its split
    scored: Tensor  # [B] bool, False for a row that only pads the ranks or whose file failed
