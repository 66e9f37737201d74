"""A file, a folder or a list with no labels and no splits: what embedding and labelling read."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.events import EventDataModule
from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.index.windows import in_windows
from prednext_lightning.data.listing.catalogue import Catalogue, Entry
from prednext_lightning.data.listing.tree import list_files
from prednext_lightning.data.listing.video_csv import read_video_csv
from prednext_lightning.data.videos import VideoDataModule

_LIST_SUFFIXES = (".csv", ".tsv", ".txt")


class EveryFile(ClipDataModule):
    """One file, all below a folder or all in a CSV file, as a test split. Unreadable ones are named and left out.

    Attributes:
        window: If set, each entry is cut into stretches of this many seconds, which overlap by half.
        wanted: If set, only the entries at these places of the table are loaded.
    """

    bad_share_allowed = 1.0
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
            parts = dict.fromkeys((path, 0.0, math.inf) for path in paths)
        return Catalogue([], {"test": [Entry(path, start=start, end=end) for path, start, end in parts]})

    def index(self, entries: list[Entry], labels: Mapping[str, int]) -> Any:
        return in_windows(entries, partial(super().index, labels=labels), self.window)  # type: ignore[safe-super]

    def predict_dataloader(self) -> DataLoader[Any]:
        return self.split_dataloader("test", self.wanted)


class EveryVideo(EveryFile, VideoDataModule):
    layout = "a video or a folder of videos"


class EveryRecording(EveryFile, EventDataModule):
    layout = "an event recording or a folder of them, since the model was trained on events"


class EveryImage(EveryFile, ImageDataModule):
    layout = "an image or a folder of images, since the model was trained on images"
