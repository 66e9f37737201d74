"""The data module that every set of event recordings builds on."""

from collections.abc import Mapping
from contextlib import suppress
from copy import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from prednext_lightning.data.index.cache import Index, index_files
from prednext_lightning.data.index.event_table import EventTable, sensor_of_files
from prednext_lightning.data.listing.catalogue import Entry, Split
from prednext_lightning.data.listing.shares import Shares
from prednext_lightning.data.loading.batches import as_counts, training_batch
from prednext_lightning.data.loading.event_samples import EvaluationEvents, TrainingEvents
from prednext_lightning.data.media import EVENTS
from prednext_lightning.data.recordings import RecordingDataModule
from prednext_lightning.data.request import ClipRequest, Recipe, TrainBatch
from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.events.augmentation import EventAugmentation
from prednext_lightning.events.frames import as_picture
from prednext_lightning.events.sampling import EventClip, Ruler, SplitBy
from prednext_lightning.formats.checkpoints import medium_of

_USUAL_AUGMENTATION = EventAugmentation()
_LONG_MICROSECONDS, _FRAME_MS_OF_LONG_ONES = 20_000_000, 30.0
_WHOLE: dict[str, Any] = {"frame_ms": None, "frame_events": None, "share": None}


def event_recipe(frames: int, size: int, **clip: Any) -> Recipe:
    """The defaults of a set of recordings."""
    return Recipe(EventClip(frames, size, **clip), pretrain_epochs=100, finetune_epochs=50, channels=2)


class EventDataModule(RecordingDataModule[EventTable]):
    """Turns recordings of an event camera into batches of clips. A subclass only says what its lists hold.

    Args:
        root: The data set's folder.
        frames: Frames in a clip. Like the six options after it, it defaults to the checkpoint's value in evaluation,
            and otherwise to the data set's recipe.
        size: Height and width of a clip. The whole sensor is scaled to fit.
        frame_ms: Each frame counts the events of this many milliseconds. If nothing says how to cut frames, and most
            recordings are longer than 20 s, it is 30.
        frame_events: Each frame counts this many events.
        split_by: With neither of those, a recording is cut into frames of equal time or of equal count.
        share: The share of a recording that such a clip spans. Unset, it is all of it, but half in pretraining and
            wherever a next clip is needed.
        sensor: Width and height, as in 346x260, for files that do not state theirs. Unset, the events show it.
        batch_size: Training samples in a batch, in total over all ranks. An evaluation batch holds as many clips.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        augmentation: How training views are made.
        clips_per_video: Training samples drawn from each recording in an epoch.
        skip_bad_files: Go on however many listed recordings are missing or unreadable. Results count them.
        tuning_share: Hold this share of each class's training recordings out, and score them in place of the
            validation and test ones. Choose your settings on these.
        label_share: A model that needs labels gets only this share of each class's training recordings.
        share_seed: Draws those two shares, and the folds.
        folds: Cross-validate: divide the recordings into this many parts by group.
        fold: The part that is scored, from 0. The others are trained on.
    """

    medium = EVENTS
    channels = 2
    recipe = event_recipe(16, 128)
    short_ones = "end in empty frames"
    flip_keeps_label: ClassVar[bool | None] = None  # None where it is unknown
    _sensor_is_open: bool

    def __init__(
        self,
        root: str | Path,
        frames: int | None = None,
        size: int | None = None,
        frame_ms: float | None = None,
        frame_events: int | None = None,
        split_by: SplitBy | None = None,
        share: float | None = None,
        sensor: str | None = None,
        batch_size: int = 32,
        num_workers: int | None = None,
        augmentation: EventAugmentation = _USUAL_AUGMENTATION,
        clips_per_video: int = 1,
        skip_bad_files: bool = False,
        tuning_share: float = 0.0,
        label_share: float = 1.0,
        share_seed: int = 0,
        folds: int | None = None,
        fold: int | None = None,
    ) -> None:
        if sum(each is not None for each in (frame_ms, frame_events, share if split_by is None else split_by)) > 1:
            raise InputError(
                "--data.frame_ms, --data.frame_events, and --data.split_by with --data.share are three ways to cut "
                "frames. Give one."
            )
        self.frames, self.size, self.sensor = frames, size, sensor
        self.frame_ms, self.frame_events, self.split_by, self.share = frame_ms, frame_events, split_by, share
        if augmentation.flip is None:
            augmentation = replace(augmentation, flip=0.5 if self.flip_keeps_label else 0.0)
        shares = Shares(tuning_share, label_share, share_seed, folds, fold)
        super().__init__(root, batch_size, num_workers, augmentation, skip_bad_files, clips_per_video, shares)

    def check_request(self) -> None:
        if self.augmentation.flip and self.request.labelled and self.flip_keeps_label is False:
            raise InputError(f"A flip changes the class in {type(self).__name__}. Leave out --data.augmentation.flip.")
        if (gap := self.request.next_clip_gap) is not None:
            if self.clip["frames"] + gap < 1:
                raise InputError(
                    f"The next clip must start after the first, so its gap must be above {-self.clip['frames']}."
                )
            if EventClip(**self.clip).is_whole:
                raise InputError("A clip that spans its whole recording has no next clip. Lower --data.share.")

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> EventTable:
        index = index_files(self.root, (entry.path for entry in entries), EVENTS)
        if self._sensor_is_open or self.clip["sensor"] is None:  # The first split settles it.
            self.clip["sensor"], self._sensor_is_open = sensor_of_files(index, self.clip["sensor"]), False
        return EventTable(self.from_first_event(entries, index), index, labels, self.clip["sensor"])

    def from_first_event(self, entries: list[Entry], index: Index) -> list[Entry]:
        """`entries`, with starts and ends that count from each file's first event."""
        return entries

    def settle(self, table: EventTable) -> None:
        """Cut into a few frames, a long recording would be a blur."""
        is_open = not (self.official or medium_of(self.request.clip) == EVENTS.plural or self._user_cuts_frames)
        if is_open and len(table) and np.median(table.durations) > _LONG_MICROSECONDS:
            self.clip |= _WHOLE | {"frame_ms": _FRAME_MS_OF_LONG_ONES}

    def samples_of(self, table: EventTable, request: ClipRequest) -> TrainingEvents:
        return TrainingEvents(table, self._clip_for(request), request, self.augmentation, self.clips_per_video)

    def evaluation_samples(self, split: Split) -> EvaluationEvents:
        table, clip = self.table(split), EventClip(**self.clip)
        if self.request.test_frames is not None:
            clip = replace(clip, frames=self.request.test_frames, **_WHOLE)
        return EvaluationEvents(table, clip, self.request.test_clips, split=split)

    def finish_training_batch(self, loaded: dict[str, Any]) -> TrainBatch:
        return training_batch(loaded, self.clip["frames"], self.augmentation, len(self.classes), as_counts)

    def lengths(self, table: EventTable, index: int) -> tuple[int, int, int, str]:
        clip = self._clip_for(ClipRequest(views=2))
        start, stop, step = Ruler.of(table.recording(index).span, clip)
        return stop - start, clip.frames * step, 2 * clip.frames * step, "events" if clip.by_count else "µs"

    def picture(self, frame: Tensor) -> NDArray[np.uint8]:
        return as_picture(frame.movedim(0, -1).numpy())

    def still(self, split: Split, index: int, size: int) -> NDArray[np.uint8]:
        samples = EvaluationEvents(self.table(split), EventClip(**self.clip), 1, split=split)
        counts = np.zeros((*samples.shape, self.clip["size"], 2), np.int16)
        with suppress(VideoError):  # An empty frame is better than losing the test's scores.
            samples.fill(counts, index)
        busiest = counts[0, counts[0].sum((1, 2, 3)).argmax()]
        return np.array(Image.fromarray(as_picture(busiest)).resize((size, size), Image.Resampling.BOX))

    @property
    def _user_cuts_frames(self) -> bool:
        return any(each is not None for each in (self.frame_ms, self.frame_events, self.split_by, self.share))

    def _resolve_clip(self) -> dict[str, Any]:
        clip = super()._resolve_clip()
        if self.official:  # Its camera is known, whichever a checkpoint had.
            clip |= {"sensor": self.sensor or self.recipe.clip.sensor, "transposed": self.recipe.clip.transposed}
        self._sensor_is_open = not (self.official or self.sensor)
        if self._user_cuts_frames:  # Their way replaces a checkpoint's.
            clip |= {name: vars(self)[name] for name in _WHOLE}
        return vars(_settled(EventClip(**clip), self.request)).copy()

    def _clip_for(self, request: ClipRequest) -> EventClip:
        return _settled(EventClip(**self.clip), request)


def _settled(clip: EventClip, request: ClipRequest) -> EventClip:
    """Every pretraining takes half a recording, so that one with PredNext compares with one without."""
    needs_room = request.views > 1 or request.next_clip_gap is not None
    return replace(clip, share=0.5) if needs_room and clip.step is None and clip.share is None else clip
