"""The usable videos of one split, and those that were left out."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prednext_lightning.data.catalogue import Entry
from prednext_lightning.data.identity import entry_ids
from prednext_lightning.data.index import index_files, split_record
from prednext_lightning.data.packed import Packed
from prednext_lightning.video.info import Indices, VideoInfo
from prednext_lightning.video.sampling import timeline


class Video(NamedTuple):
    """One video, ready to read. `timeline` gives its frame at each step."""

    path: str
    info: VideoInfo
    timeline: Indices
    label: int


class VideoTable:
    """A split's readable entries, held in arrays so that forked workers share them.

    Args:
        root: The data set's folder, which names its index.
        entries: What the split lists.
        labels: The label of each class name. Other names get -1.

    Attributes:
        labels: `[N]`.
        ids: `[N, 2]`, each video's identities.
        ranges: `[N, 2]`, its start and end in seconds.
        listed: The number of entries.
        left_out: `(path, reason)` for each entry that cannot be used.
    """

    def __init__(self, root: Path, entries: Sequence[Entry], labels: Mapping[str, int]) -> None:
        records, bad = index_files(root, (entry.path for entry in entries))
        self.listed = len(entries)
        self.left_out: list[tuple[str, str]] = []
        kept, infos, ids = [], [], []
        for entry in entries:
            if entry.path in bad:
                self.left_out.append((entry.path, bad[entry.path]))
                continue
            content, info = split_record(records[entry.path])
            if (entry.start > 0 or entry.end < math.inf) and not _has_frames(info, entry):
                self.left_out.append((entry.path, f"no frame between {entry.start:g} s and {entry.end:g} s"))
                continue
            kept.append(entry)
            infos.append(info)
            ids.append(entry_ids(entry, content))
        self.labels = np.array([labels.get(entry.label, -1) for entry in kept], np.int64)
        self.ids = np.array(ids, np.int64).reshape(-1, 2)
        self.ranges = np.array([(entry.start, entry.end) for entry in kept]).reshape(-1, 2)
        self._paths = Packed.of([os.fsencode(entry.path) for entry in kept])
        self._infos = Packed.of(infos)

    def __len__(self) -> int:
        return len(self.labels)

    def path(self, index: int) -> str:
        """The file of one video."""
        return os.fsdecode(self._paths.get(index))

    def info(self, index: int) -> VideoInfo:
        """What probing found in that file."""
        return VideoInfo.from_bytes(self._infos.get(index))

    def video(self, index: int, fps: float | None) -> Video:
        """One video, in steps of `1 / fps` seconds, or of one frame."""
        info = self.info(index)
        return Video(self.path(index), info, timeline(info, fps, *self.ranges[index]), int(self.labels[index]))


def _has_frames(info: bytes, entry: Entry) -> bool:
    return len(timeline(VideoInfo.from_bytes(info), None, entry.start, entry.end)) > 0
