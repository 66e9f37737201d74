"""One file's evaluation clips, with no data module and so without Lightning, which is slow to load."""

from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import Any

from torch import Tensor

from prednext_lightning.data.index.bad_files import SEPARATOR
from prednext_lightning.data.index.cache import index_files
from prednext_lightning.data.index.event_table import EventTable, sensor_of_files
from prednext_lightning.data.index.table import VideoTable
from prednext_lightning.data.index.windows import in_windows
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.loading.batches import evaluation_batch
from prednext_lightning.data.loading.event_samples import EvaluationEvents
from prednext_lightning.data.loading.image_samples import EvaluationImages, ImageTable
from prednext_lightning.data.loading.order import Visit
from prednext_lightning.data.loading.samples import EvaluationSamples
from prednext_lightning.data.loading.video_samples import EvaluationClips
from prednext_lightning.data.media import EVENTS, IMAGES
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import VideoError
from prednext_lightning.events.sampling import EventClip
from prednext_lightning.formats.checkpoints import medium_of
from prednext_lightning.video.sampling import ClipSettings

_CLIPS_AT_ONCE = 32


def query_clips(
    entry: Entry, clip: Mapping[str, Any], clips: int, window: float | None
) -> Iterator[tuple[Tensor, list[float]]]:
    """Batches `[T, B, K, C, H, W]` with a row for the entry or for each of its windows, and when each row starts."""
    samples = _samples(entry, clip, clips, window)
    if not len(samples):
        raise VideoError(*samples.table.left_out[0])
    for rows in batched(range(len(samples)), max(1, _CLIPS_AT_ONCE // clips), strict=False):
        loaded = samples.__getitems__([Visit(row, False) for row in rows])
        if failed := next(filter(None, loaded["failed"]), None):
            raise VideoError(*failed.split(SEPARATOR))
        yield evaluation_batch(loaded, clip)["clips"], samples.table.ranges[list(rows), 0].tolist()


def _samples(entry: Entry, clip: Mapping[str, Any], clips: int, window: float | None) -> EvaluationSamples:
    root = Path(entry.path)
    if medium_of(clip) == IMAGES.plural:
        images = ImageTable([entry], index_files(root, [entry.path], IMAGES), {})
        return EvaluationImages(images, clip["size"], split="test")
    if medium_of(clip) == EVENTS.plural:
        index = index_files(root, [entry.path], EVENTS)
        sensor = sensor_of_files(index, clip["sensor"])
        recordings = in_windows([entry], lambda entries: EventTable(entries, index, {}, sensor), window)
        return EvaluationEvents(recordings, EventClip(**clip), clips, split="test")
    videos = in_windows([entry], lambda entries: VideoTable(root, entries, {}), window)
    return EvaluationClips(videos, ClipSettings(**clip), ClipRequest(test_clips=clips), "av", split="test")
