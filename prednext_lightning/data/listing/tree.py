"""From a tree of folders, or a CSV file's rows, to splits and classes."""

import logging
import os
import unicodedata
from collections import defaultdict
from itertools import compress
from pathlib import Path
from typing import Any

from prednext_lightning.data.listing.catalogue import Catalogue, Contents, Entry, Split
from prednext_lightning.data.listing.files import fold, subfolders, unpacking_advice, walk
from prednext_lightning.data.listing.holdout import Holdout, refuse_overlaps
from prednext_lightning.data.listing.video_csv import SPLIT_NAMES, Row
from prednext_lightning.data.media import Medium
from prednext_lightning.errors import InputError, first_names

log = logging.getLogger(__name__)


def catalogue_of(rows: list[Row], holdout: Holdout, root: Path, medium: Medium, contents_of: Contents) -> Catalogue:
    """Use the splits that the rows give; where they give none, hold some labelled files out."""
    splits: dict[Split, list[Entry]] = defaultdict(list)
    description: dict[str, Any] = {}
    for row in rows:
        splits[row.split or "train"].append(row.entry)
    if set(splits) == {"train"}:
        splits, description = _hold_out(rows, holdout, root, medium, contents_of)
    elif "val" in splits and not any(entry.label for entry in splits.get("test", [])):
        splits["test"], description = splits["val"], {"tested_on": "val"}
    if description.get("tested_on") != "all":
        refuse_overlaps(splits.get("train", []), [*splits.get("val", []), *splits.get("test", [])])
    named_by = splits["train"] if "train" in splits else [row.entry for row in rows]
    return Catalogue(sorted({entry.label for entry in named_by} - {""}), dict(splits), description)


def list_files(root: Path, medium: Medium, cure: str) -> list[str]:
    """The videos or images below a folder, in sorted order. Other files are named in a notice."""
    wanted: list[str] = []
    others: list[str] = []
    for path in walk(root):
        (wanted if path.lower().endswith(medium.suffixes) else others).append(path)
    if not wanted:
        raise InputError(f"There are no {medium.plural} under {root}. {cure}{unpacking_advice(root)}")
    if others:
        log.info("Left out, as their names do not end as those of %s do: %s", medium.plural, first_names(others))
    return wanted


def read_tree(root: Path, medium: Medium, layout: str) -> list[Row]:
    """Each file with the split and the class that its folders name."""
    files = list_files(root, medium, f"Point --data.root at {layout}.")
    folders = {f"{folder}{os.sep}": SPLIT_NAMES.get(fold(folder.name)) for folder in subfolders(root)}
    split_folders = {folder: split for folder, split in folders.items() if split}
    if "train" not in split_folders.values() and len(split_folders) < len(folders):
        split_folders = {}  # a class that happens to be called "test"
    if not split_folders:
        return _label_by_folder(files, str(root).rstrip(os.sep) + os.sep, None)
    if outside := [path for path in files if not path.startswith(tuple(split_folders))]:
        log.warning("Left out, as they are in none of train/, val/ and test/: %s", first_names(outside))
    return [
        row
        for folder, split in split_folders.items()
        for row in _label_by_folder([path for path in files if path.startswith(folder)], folder, split)
    ]


def _label_by_folder(files: list[str], folder: str, split: Split | None) -> list[Row]:
    """A file's class is the first folder below `folder`. Outside a split, one folder alone is no class."""
    names = [unicodedata.normalize("NFC", path[len(folder) :]).replace(os.sep, "/") for path in files]
    labels = [name.partition("/")[0] if "/" in name else "" for name in names]
    if split is None and len(set(labels) - {""}) < 2:
        labels = [""] * len(names)
    return [
        Row(Entry(path, label, recording=name), split) for path, label, name in zip(files, labels, names, strict=True)
    ]


def _hold_out(
    rows: list[Row], holdout: Holdout, root: Path, medium: Medium, contents_of: Contents
) -> tuple[dict[Split, list[Entry]], dict[str, Any]]:
    entries = [row.entry for row in rows]
    if not any(entry.label for entry in entries) or not holdout.share:
        # Embedding and labelling read the test split. A score on these is refused as one on training videos.
        return {"train": entries, "test": entries}, {"tested_on": "all"}
    held = holdout.held_out(entries, contents_of(entries))
    train, test = list(compress(entries, (not each for each in held))), list(compress(entries, held))
    log.info(
        "%s has no test split, so %d of its %d %s are held out as one (--data.holdout 0 trains on all).",
        *(root, len(test), len(rows), medium.plural),
    )
    description = {"tested_on": "holdout", "holdout": holdout.share, "holdout_seed": holdout.seed}
    return {"train": train, "test": test}, description
