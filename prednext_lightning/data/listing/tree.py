"""From a tree of folders to splits and classes."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from prednext_lightning.data.listing.catalogue import SPLIT_NAMES, Entry, Row, Split
from prednext_lightning.data.listing.files import find, unpacking_advice, words
from prednext_lightning.data.media import Medium
from prednext_lightning.errors import InputError, first_names

log = logging.getLogger(__name__)

_FILLER = "sets?|data|dataset|splits?|videos?|vids?|clips?|frames|images?|imgs?|files"
_SPLIT_WORD = re.compile(rf"(?:{_FILLER})?({'|'.join(SPLIT_NAMES)})(?:{_FILLER})?")

type Folder = tuple[str, ...]  # its path below the root


class _Place(NamedTuple):
    """A folder's path, cut at the folder that names its split."""

    above: Folder
    split: Split
    below: Folder


def list_files(root: Path, medium: Medium, cure: str) -> list[str]:
    """The videos or images below a folder, in sorted order. Other files are named in a notice."""
    wanted, others = find(root, medium)
    if not wanted:
        raise InputError(f"There are no {medium.plural} under {root}. {cure}{unpacking_advice(root)}")
    if others:
        log.info("Left out, as their names do not end as those of %s do: %s", medium.plural, first_names(others))
    return wanted


def read_tree(root: Path, medium: Medium, layout: str) -> list[Row]:
    """Each file with the split and the class that its folders name."""
    start, files = len(str(root).rstrip(os.sep)) + 1, []
    for path in list_files(root, medium, f"Point --data.root at {layout}."):
        *folders, name = unicodedata.normalize("NFC", path[start:]).split(os.sep)  # noqa: PTH206 (a Path is slow)
        files.append((path, tuple(folders), name))
    meanings = _meanings(root, {folder for _, folder, _ in files})
    if outside := [path for path, folder, _ in files if folder not in meanings]:
        log.warning("Left out, as they are in none of train/, val/ and test/: %s", first_names(outside))
    rows = []
    for path, folder, file in files:
        if folder in meanings:
            split, label, below = meanings[folder]
            name = "/".join((*below, file))
            rows.append(Row(Entry(path, label, recording=name), split, name))
    return rows


def _meanings(root: Path, folders: set[Folder]) -> dict[Folder, tuple[Split | None, str, Folder]]:
    """Each used folder's split and class, and its path without the split."""
    places = _places(folders)
    if not places:  # One folder alone is no class.
        has_classes = len({folder[0] for folder in folders if folder}) > 1
        return {folder: (None, folder[0] if folder and has_classes else "", folder) for folder in folders}
    others = {folder for folder in folders - places.keys() if folder}
    aboves, splits = {place.above for place in places.values()}, {place.split for place in places.values()}
    inner = {place.below[0] for place in places.values() if place.below}
    if len(aboves) > 1:  # <class>/train/
        if not others and not inner and len({above[:-1] for above in aboves}) == 1:
            return {folder: (place.split, place.above[-1], place.above[-1:]) for folder, place in places.items()}
    else:
        (above,), depth = aboves, len(min(aboves))
        meanings: dict[Folder, tuple[Split | None, str, Folder]]
        meanings = {folder: (split, below[0] if below else "", below) for folder, (_, split, below) in places.items()}
        is_whole_set = "train" in splits and (len(splits) > 1 or (len(inner) > 1 and not above))
        if not others or (is_whole_set and (inner or not above)):
            return meanings
        beside = {folder: folder[depth:] for folder in others if folder[:depth] == above and folder != above}
        if "train" not in splits and len(beside) == len(others) and inner & {each[0] for each in beside.values()}:
            return meanings | {folder: ("train", below[0], below) for folder, below in beside.items()}
    named = sorted({"/".join(folder[: len(place.above) + 1]) + "/" for folder, place in places.items()})
    raise InputError(
        f"In {root}, it is unclear whether {first_names(named)} is a split, and which folders are then the classes. "
        "Arrange the files as train/<class>/ and test/<class>/, point --data.root at one such set, or rename what "
        "is no split."
    )


def _places(folders: set[Folder]) -> dict[Folder, _Place]:
    """The folders that lie in a split. Where splits are found at several depths, only the highest are."""
    for depth in range(max(map(len, folders))):
        names = _split_names({folder[depth] for folder in folders if len(folder) > depth})
        if names:
            inside = (folder for folder in folders if len(folder) > depth and folder[depth] in names)
            return {folder: _Place(folder[:depth], names[folder[depth]], folder[depth + 1 :]) for folder in inside}
    return {}


def _split_names(names: set[str]) -> dict[str, Split]:
    """Such as `train`, `test_videos`, or `ucf_train` beside `ucf_val`; but not `train_station` or `crash_test`."""
    by_rest: dict[tuple[str, ...], dict[str, Split]] = defaultdict(dict)
    for name in names:
        for word in words(name):
            if match := _SPLIT_WORD.fullmatch(word):
                rest = tuple(each for each in words(name) if each != word and not re.fullmatch(_FILLER, each))
                by_rest[rest][name] = SPLIT_NAMES[match[1]]
    plain = (each for rest, each in by_rest.items() if not rest or len(set(each.values())) > 1)
    return {name: split for each in plain for name, split in each.items()}
