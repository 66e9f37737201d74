"""A file, a folder or a list with no labels and no splits: what embedding and labelling read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch.utils.data import DataLoader

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.events import EventDataModule
from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.listing.catalogue import Catalogue, Entry
from prednext_lightning.data.listing.tree import list_files
from prednext_lightning.data.listing.video_csv import read_video_csv
from prednext_lightning.data.videos import VideoDataModule

_LIST_SUFFIXES = (".csv", ".tsv", ".txt")


class EveryFile(ClipDataModule):
    """One file, all below a folder or all in a CSV file, as a test split. Unreadable ones are named and left out.

    Attributes:
        part: The start and the end, in seconds, of what is wanted of each file that is not in a list.
        window: If set, each entry is cut into stretches of this many seconds, which overlap by half.
        wanted: If set, only the entries at these places of the table are loaded.
    """

    bad_share_allowed = 1.0
    part = 0.0, math.inf
    window: float | None = None
    wanted: Sequence[int] | None = None

    def read_catalogue(self) -> Catalogue:
        if self.root.is_file() and self.root.suffix.lower() in _LIST_SUFFIXES:
            rows = read_video_csv(self.root, self.root.parent, self.medium)
            parts = dict.fromkeys((row.entry.path, row.entry.start, row.entry.end) for row in rows)
        else:
            paths = (
                list_files(self.root, self.medium, f"Name {self.layout}.") if self.root.is_dir() else [str(self.root)]
            )
            parts = dict.fromkeys((path, *self.part) for path in paths)
        return Catalogue([], {"test": [Entry(path, start=start, end=end) for path, start, end in parts]})

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> Any:
        table = super().index(entries, labels)  # type: ignore[safe-super]
        if self.window is None:
            return table
        seconds = {place: table.seconds(row) for row, place in enumerate(table.places.tolist())}
        cut = (_windows(entry, seconds.get(place, math.inf), self.window) for place, entry in enumerate(entries))
        return super().index([each for own in cut for each in own], labels)  # type: ignore[safe-super]

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.split_dataloader("test", self.wanted)


def _windows(entry: Entry, seconds: float, window: float) -> Iterator[Entry]:
    """The last one ends with the entry. A file with no clock stays whole."""
    if math.isinf(seconds):
        yield entry
        return
    end = min(entry.end, seconds)
    last = max(end - window, entry.start)
    for number in range(1 + math.ceil((last - entry.start) / (window / 2) - 0.01)):
        start = min(entry.start + number * window / 2, last)
        yield entry._replace(start=round(start, 6), end=round(min(start + window, end), 6))


class EveryVideo(EveryFile, VideoDataModule):
    layout = "a video or a folder of videos"


class EveryRecording(EveryFile, EventDataModule):
    layout = "an event recording or a folder of them, since the model was trained on events"


class EveryImage(EveryFile, ImageDataModule):
    layout = "an image or a folder of images, since the model was trained on images"
