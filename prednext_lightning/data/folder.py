"""Your own videos: in folders, or listed in a CSV file."""

import logging
import os
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any

from prednext_lightning.data.bad_files import first_names
from prednext_lightning.data.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.files import fold, is_video, subfolders, unpacking_advice, walk
from prednext_lightning.data.holdout import held_out_groups, refuse_overlaps
from prednext_lightning.data.module import VideoDataModule
from prednext_lightning.data.video_csv import SPLIT_NAMES, Row, read_video_csv
from prednext_lightning.errors import InputError

log = logging.getLogger(__name__)


class VideoFolder(VideoDataModule):
    """Your own videos: `train/<class>/` with `val/` or `test/`, plain `<class>/` folders, any tree, or a CSV.

    Args:
        root: A folder of videos, one video, or a CSV file with a path column and any of label, split, group, start
            and end.
        lists: A CSV file whose paths are relative to root, if it lies elsewhere.
        holdout: The share of each class to keep for testing, where labelled videos come with no split. With 0, all
            videos are used for training.
        holdout_seed: Chooses that hold-out. It is apart from the run's seed, so that all runs share one test set.
    """

    layout = "a folder of videos (train/<class>/ with val/ or test/, <class>/ folders, or any tree) or a CSV file"

    def __init__(
        self,
        root: str | Path,
        lists: str | Path | None = None,
        holdout: float = 0.2,
        holdout_seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(root, **options)
        if not 0 <= holdout < 1:
            raise InputError(f"--data.holdout must be at least 0 and below 1, not {holdout}.")
        self.lists = None if lists is None else Path(lists).expanduser().absolute()
        self.holdout = holdout
        self.holdout_seed = holdout_seed

    def read_catalogue(self) -> Catalogue:
        """Use the splits that the folders or the CSV give; where they give none, hold some labelled videos out."""
        rows = self._read_rows()
        splits: dict[Split, list[Entry]] = defaultdict(list)
        description: dict[str, Any] = {}
        for row in rows:
            splits[row.split or "train"].append(row.entry)
        if set(splits) == {"train"}:
            splits, description = self._hold_out(rows)
        elif "val" in splits and not any(entry.label for entry in splits.get("test", [])):
            splits["test"], description = splits["val"], {"tested_on": "val"}
        if description.get("tested_on") != "all":
            refuse_overlaps(splits.get("train", []), [*splits.get("val", []), *splits.get("test", [])])
        named_by = splits["train"] if "train" in splits else [row.entry for row in rows]
        return Catalogue(sorted({entry.label for entry in named_by} - {""}), dict(splits), description)

    def _read_rows(self) -> list[Row]:
        if self.lists is not None:
            return read_video_csv(self.lists, self.root)
        if self.root.is_dir():
            return _read_tree(self.root)
        if is_video(self.root.name):
            return [Row(Entry(str(self.root)), None, self.root.name)]
        return read_video_csv(self.root, self.root.parent)

    def _hold_out(self, rows: list[Row]) -> tuple[dict[Split, list[Entry]], dict[str, Any]]:
        entries = [row.entry for row in rows]
        labels = [entry.label for entry in entries]
        held = held_out_groups([row.group for row in rows], labels, self.holdout, self.holdout_seed)
        if not any(labels) or not self.holdout:
            # Embedding and labelling read the test split. A score on these is refused as one on training videos.
            return {"train": entries, "test": entries}, {"tested_on": "all"}
        train, test = ([row.entry for row in rows if (row.group in held) == side] for side in (False, True))
        log.info(
            "%s has no test split, so %d of its %d videos are held out as one (--data.holdout 0 trains on all).",
            *(self.root, len(test), len(rows)),
        )
        description = {"tested_on": "holdout", "holdout": self.holdout, "holdout_seed": self.holdout_seed}
        return {"train": train, "test": test}, description


def list_videos(root: Path, cure: str) -> list[str]:
    """The videos below a folder, in sorted order. Other files are named in a notice."""
    files = list(walk(root))
    videos = [path for path in files if is_video(path)]
    if not videos:
        raise InputError(f"There are no videos under {root}. {cure}{unpacking_advice(root)}")
    if others := [path for path in files if not is_video(path)]:
        log.info("Left out, as their names do not end as a video's does: %s", first_names(others))
    return videos


def _read_tree(root: Path) -> list[Row]:
    videos = list_videos(root, f"Point --data.root at {VideoFolder.layout}.")
    folders = {f"{folder}{os.sep}": SPLIT_NAMES.get(fold(folder.name)) for folder in subfolders(root)}
    split_folders = {folder: split for folder, split in folders.items() if split}
    if "train" not in split_folders.values() and len(split_folders) < len(folders):
        split_folders = {}  # a class that happens to be called "test"
    if not split_folders:
        return _label_by_folder(videos, str(root).rstrip(os.sep) + os.sep, None)
    if outside := [path for path in videos if not path.startswith(tuple(split_folders))]:
        log.warning("Left out, as they are in none of train/, val/ and test/: %s", first_names(outside))
    return [
        row
        for folder, split in split_folders.items()
        for row in _label_by_folder([path for path in videos if path.startswith(folder)], folder, split)
    ]


def _label_by_folder(videos: list[str], folder: str, split: Split | None) -> list[Row]:
    """A video's class is the first folder below `folder`. Outside a split, one folder alone is no class."""
    names = [unicodedata.normalize("NFC", path[len(folder) :]).replace(os.sep, "/") for path in videos]
    labels = [name.partition("/")[0] if "/" in name else "" for name in names]
    if split is None and len(set(labels) - {""}) < 2:
        labels = [""] * len(names)
    return [Row(Entry(path, label), split, name) for path, label, name in zip(videos, labels, names, strict=True)]
