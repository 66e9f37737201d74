"""A file, a folder or a list with no labels and no splits: what embedding and labelling read."""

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
from prednext_lightning.errors import InputError

_LIST_SUFFIXES = (".csv", ".tsv", ".txt")


class EveryFile(ClipDataModule):
    """One file, all below a folder or all in a CSV file, as a test split. Unreadable ones are named and left out.

    Attributes:
        window: If set, each entry is cut into stretches of this many seconds, which overlap by half.
        wanted: If set, only the entries at these places of the table are loaded.
        for_a_timeline: Whether a list with starts and ends is refused.
    """

    bad_share_allowed = 1.0
    window: float | None = None
    wanted: Sequence[int] | None = None
    for_a_timeline = False

    def read_catalogue(self) -> Catalogue:
        if self.root.is_dir():
            entries = list(map(Entry, list_files(self.root, self.medium, f"Name {self.layout}.")))
        elif self.root.suffix.lower() in _LIST_SUFFIXES:
            listed = (row.entry for row in read_video_csv(self.root, self.root.parent, self.medium))
            entries = list(dict.fromkeys(Entry(each.path, start=each.start, end=each.end) for each in listed))
        else:
            entries = [Entry(str(self.root))]
        if self.for_a_timeline and any(entry.is_part for entry in entries):
            raise InputError(
                f"A timeline covers whole files, and {self.root} lists parts. Leave out its start and end."
            )
        return Catalogue([], {"test": entries})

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
