"""Your own videos or event recordings: in folders, or listed in a CSV file."""

from pathlib import Path
from typing import Any

from prednext_lightning.data.events import EventDataModule
from prednext_lightning.data.listing.catalogue import Entry, Row
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.data.listing.tree import read_tree
from prednext_lightning.data.listing.video_csv import read_video_csv
from prednext_lightning.data.sets.own_files import USUAL_HOLDOUT, OwnFiles
from prednext_lightning.data.videos import VideoDataModule

_LAYOUTS = "(train/<class>/ with val/ or test/, <class>/ folders, or any tree) or a CSV file"


class _OwnRecordings(OwnFiles):
    """The layouts and the CSV files that videos and events share.

    Args:
        root: A folder of recordings, one recording, or a CSV file with a path column and any of label, split, group,
            start and end.
        lists: A CSV file whose paths are relative to root, if it lies elsewhere.
        holdout: The share of each class to keep for testing, where labelled files come with no split. Unset, it is
            0.2, but pretraining takes all files of folders that are named for days, cameras or sessions.
        holdout_seed: Chooses that hold-out. It is apart from the run's seed, so that all runs share one test set.
    """

    def __init__(
        self,
        root: str | Path,
        lists: str | Path | None = None,
        holdout: float | None = None,
        holdout_seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(root, **options)
        self.lists = None if lists is None else Path(lists).expanduser().absolute()
        self.holdout_is_given = holdout is not None
        self.holdout = Holdout(USUAL_HOLDOUT if holdout is None else holdout, holdout_seed)

    def read_rows(self, literal: bool) -> list[Row]:
        if self.lists is not None:
            return read_video_csv(self.lists, self.root, self.medium, literal)
        if self.root.is_dir():
            return read_tree(self.root, self.medium, self.layout)
        if self.medium.has(self.root.name):
            return [Row(Entry(str(self.root)), None)]
        return read_video_csv(self.root, self.root.parent, self.medium, literal)


class VideoFolder(_OwnRecordings, VideoDataModule):
    """Your own videos: `train/<class>/` with `val/` or `test/`, plain `<class>/` folders, any tree, or a CSV."""

    layout = f"a folder of videos {_LAYOUTS}"


class EventFolder(_OwnRecordings, EventDataModule):
    """Your own recordings of an event camera, in any layout that `VideoFolder` takes."""

    layout = f"a folder of event recordings {_LAYOUTS}"
