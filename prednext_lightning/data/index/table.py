"""The usable files of one split, and those that were left out."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from prednext_lightning.data.index.cache import Index, index_files
from prednext_lightning.data.index.identity import entry_ids
from prednext_lightning.data.index.packed import Packed
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.media import VIDEOS, Medium
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.sampling import timeline


class Video(NamedTuple):
    """One video, ready to read. `timeline` gives its frame at each step."""

    path: str
    info: VideoInfo
    timeline: Indices


class Table:
    """A split's readable entries, held in arrays so that forked workers share them.

    Args:
        entries: What the split lists.
        index: What is known of their files.
        labels: The label of each class name. Other names get -1.

    Attributes:
        labels: `[N]`.
        ids: `[N, 2]`, each entry's identities.
        contents: `[N]`, the content id of its whole file.
        places: `[N]`, its place among the entries.
        ranges: `[N, 2]`, its start and end in seconds.
        listed: The number of entries.
        left_out: `(path, reason)` for each entry that cannot be used.
    """

    medium: ClassVar[Medium] = VIDEOS

    def __init__(self, entries: Sequence[Entry], index: Index, labels: Mapping[str, int]) -> None:
        self.listed = len(entries)
        self.left_out: list[tuple[str, str]] = []
        kept, ids, places = [], [], []
        for place, entry in enumerate(entries):
            if reason := index.bad.get(entry.path) or self._obstacle(entry, index.found[entry.path][1]):
                self.left_out.append((entry.path, reason))
                continue
            content, _ = index.found[entry.path]
            kept.append(entry)
            places.append(place)
            ids.append(entry_ids(entry, content))
        self.labels = np.array([labels.get(entry.label, -1) for entry in kept], np.int64)
        self.ids = np.array(ids, np.int64).reshape(-1, 2)
        self.contents = np.array([index.found[entry.path][0] for entry in kept], np.int64)
        self.places = np.array(places, np.int64)
        self.ranges = np.array([(entry.start, entry.end) for entry in kept]).reshape(-1, 2)
        self._paths = Packed.of([os.fsencode(entry.path) for entry in kept])
        files = {path: number for number, path in enumerate(dict.fromkeys(entry.path for entry in kept))}
        self._files = np.array([files[entry.path] for entry in kept], np.int64)
        self._infos = Packed.of([index.found[path][1] for path in files])

    def __len__(self) -> int:
        return len(self.labels)

    def path(self, index: int) -> str:
        """The file of one entry."""
        return os.fsdecode(self._paths.get(index))

    def seconds(self, index: int) -> float:
        """How long an entry's whole file lasts; infinite if it has no clock."""
        return math.inf

    def _info(self, index: int) -> bytes:
        return self._infos.get(self._files[index])

    def _obstacle(self, entry: Entry, info: bytes) -> str | None:
        """Why an entry cannot be used although its file can be read."""
        return None


class VideoTable(Table):
    """A split's videos. `root` is the data set's folder, which names its index."""

    def __init__(self, root: Path, entries: Sequence[Entry], labels: Mapping[str, int]) -> None:
        super().__init__(entries, index_files(root, (entry.path for entry in entries), VIDEOS), labels)

    def info(self, index: int) -> VideoInfo:
        """What probing found in one video's file."""
        return VideoInfo.from_bytes(self._info(index))

    def seconds(self, index: int) -> float:
        info = self.info(index)
        return float(info.times()[-1]) + 1 / info.fps if info.has_clock else math.inf

    def video(self, index: int, fps: float | None) -> Video:
        """One video, in steps of `1 / fps` seconds, or of one frame."""
        info = self.info(index)
        return Video(self.path(index), info, timeline(info, fps, *self.ranges[index]))

    def _obstacle(self, entry: Entry, info: bytes) -> str | None:
        if not entry.is_part:
            return None
        if not (video := VideoInfo.from_bytes(info)).has_clock:
            return "a folder of frames has no times, so it can have no start or end"
        if not len(timeline(video, None, entry.start, entry.end)):
            return f"no frame between {entry.start:g} s and {entry.end:g} s"
        return None
