"""What a data set lists, before any video is opened."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

type Split = Literal["train", "val", "test"]
type Contents = Callable[[Iterable[Entry]], Mapping[str, int]]  # the content ids of the files that may be copies

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class Entry(NamedTuple):
    """One listed video, or one part of a video.

    Attributes:
        path: The file, absolute. It need not exist.
        label: Its class name, or "".
        official_name: The name that a public data set gives it, however its file was renamed or re-encoded; or "".
        start: Where the part starts, in seconds.
        end: Where it ends.
        recording: What it was cut from, or another group that no split may divide. Unset, that is its file.
    """

    path: str
    label: str = ""
    official_name: str = ""
    start: float = 0.0
    end: float = math.inf
    recording: str = ""

    @property
    def is_part(self) -> bool:
        """Whether it has a start or an end of its own."""
        return self.start != 0 or self.end != math.inf

    @property
    def source(self) -> str:
        """The name of its recording."""
        return self.recording or self.official_name or self.path


class Row(NamedTuple):
    """An entry of a user's own, its split, and the path from which its source may be told; "" if that was given."""

    entry: Entry
    split: Split | None
    name: str = ""


@dataclass(frozen=True)
class Catalogue:
    """A data set's lists.

    Attributes:
        classes: Class names in the order of their labels.
        splits: The entries of each split that the set has. "val" may be watched during training; "test" is scored.
        description: Plain values that tell results on this split from results on another.
        groups: The files that a hold-out kept together.
    """

    classes: list[str]
    splits: dict[Split, list[Entry]]
    description: dict[str, Any] = field(default_factory=dict)
    groups: list[list[str]] = field(default_factory=list)


def digest(data: bytes) -> int:
    """8 bytes of BLAKE2b, as a signed little-endian number. Identities and hold-outs stand on it for ever."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little", signed=True)
