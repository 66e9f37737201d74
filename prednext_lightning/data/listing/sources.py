"""Telling from subfolders and names which files come from one recording or one person."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from prednext_lightning.data.listing.files import fold, words

type Key = tuple[str, ...]

# What cameras and people call any file.
_PLAIN_WORDS = frozenset(
    "clip clips copy dji dsc dscf dscn file frame gh gopr gx image images img mov movie mvi photo pic pxl rec "  # noqa: SIM905
    "recording sample take trial untitled v vid video videos".split()
)
_SUFFIX = re.compile(r"(_\d{6}(?=_\d{6}\.))?(_\d{6}(?=\.))?\.[a-z]\w{1,4}$")  # with Kinetics' start and end
_MOST_OF_A_CLASS = 0.9
_OCCASION = re.compile(
    r"\b((mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|today|yesterday"
    r"|january|february|march|april|may|june|july|august|september|october|november|december)\b"
    r"|\b(day|week|month|night|cam|camera|session|batch|part|disk|drive|card|tape|site|visit|trip|cage|room|recording"
    r"|subject|sub|participant|mouse|rat|animal|experiment|exp|jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)"
    r" (\d+|[a-z])\b"
    r"|\b(19|20)\d\d((0\d|1[0-2])(\d\d)?)?\b|^\d\d? \d\d? \d\d?$|^\d{3} (gopro|apple|media|canon|nikon|pana|msdcf)"
)


def are_occasions(folders: Iterable[str]) -> bool:
    """Whether most of these folders are named for when, where or whom they recorded, and so are hardly classes."""
    marks = [bool(_OCCASION.search(_spaced(name).strip())) for name in folders]
    return 2 * sum(marks) > len(marks)


def shared_sources(names: Sequence[str], labels: Sequence[str]) -> list[Key | None]:
    """For each path below the root, what it shares with the others from its source; None if nothing is plain."""
    parts = [_words_around_class(name, label) for name, label in zip(names, labels, strict=True)]
    uses = Counter(word for _, before, after in parts for word in {*before, *after})
    idle = _PLAIN_WORDS | {word for word, count in uses.items() if count == len(parts) and not word.isdecimal()}
    candidates = [_candidates(*each, idle) for each in parts]
    sizes, counts = Counter(labels), Counter[tuple[Key, str]]()
    for keys, label in zip(candidates, labels, strict=True):
        counts.update((key, label) for key in keys)
    # What nearly all files of a class share tells no sources apart.
    telling = {key for (key, label), count in counts.items() if count <= _MOST_OF_A_CLASS * sizes[label]}
    return [next((key for key in keys if key in telling), None) for keys in candidates]


def leaders(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """For each member of a pair, the least of all that pairs link it with."""
    above: dict[Any, Any] = {}

    def leader(member: Any) -> Any:
        while above.setdefault(member, member) != member:
            above[member] = member = above[above[member]]
        return member

    for pair in pairs:
        first, second = sorted(map(leader, pair))
        above[second] = first
    return {member: leader(member) for member in above}


def joined(groups: Sequence[str], marks: Iterable[Any]) -> list[str]:
    """Each file's group, once those whose files share a mark other than None have all taken their first name."""
    first: dict[Any, str] = {}
    marked = ((group, mark) for group, mark in zip(groups, marks, strict=True) if mark is not None)
    leader = leaders((group, first.setdefault(mark, group)) for group, mark in marked)
    return [leader.get(group, group) for group in groups]


def members(groups: Iterable[str], paths: Iterable[str]) -> list[list[str]]:
    """The files of each group that has several."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for group, path in zip(groups, paths, strict=True):
        files[group][path] = None
    return [list(each) for each in files.values() if len(each) > 1]


def _words_around_class(name: str, label: str) -> tuple[list[str], list[str], list[str]]:
    """The subfolders, and the file name's words before and after its class. With no class in it, all come after."""
    *folders, file = fold(name).split("/")
    own, stem = _spaced(label), _spaced(_SUFFIX.sub("", file))
    before, _, after = stem.rpartition(own) if not label.isdecimal() else ("", "", stem)
    folders = [_spaced(folder).replace(own, " ").strip() for folder in folders]
    return [folder for folder in folders if folder], before.split(), after.split()


@lru_cache(maxsize=64)
def _spaced(name: str) -> str:
    return f" {' '.join(words(name))} "


def _candidates(folders: list[str], before: list[str], after: list[str], idle: frozenset[str]) -> list[Key]:
    """From the widest to the narrowest: `anna/…`; `anna_walk1`; `walk_anna_1` and `v_walk_g01_c01`."""
    before, after = ([word for word in each if word not in idle] for each in (before, after))
    numbers = [place for place, word in enumerate(after) if word.isdecimal()]
    # A number at the end counts a source's clips. One before other words, as in `7_left`, names the source.
    stem = after[: numbers[-1] + (numbers[-1] < len(after) - 1)] if numbers else after
    keys = [*(folders[: depth + 1] for depth in range(len(folders))), before, before + stem]
    return list(dict.fromkeys(tuple(key) for key in keys if key))
