"""Keeping scored videos apart from training ones: a seeded hold-out, and a check on parts of one recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from prednext_lightning.data.listing.catalogue import Entry, digest
from prednext_lightning.data.listing.sources import joined
from prednext_lightning.errors import InputError


@dataclass(frozen=True)
class Holdout:
    """The share of each class that is kept for testing, and the seed that chooses it.

    Groups that were inferred may be uneven. A `balanced` draw leaves every class on both sides where it can, and
    takes a group that holds most of a class last.
    """

    share: float
    seed: int
    balanced: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.share < 1:
            raise InputError(f"--data.holdout must be at least 0 and below 1, not {self.share}.")

    def held_out(self, entries: Sequence[Entry], contents: Mapping[str, int]) -> list[bool]:
        """Whether each entry is kept for testing. In `contents`, files that are copies have the same number."""
        groups, labels = [each.source for each in entries], [each.label for each in entries]
        together, held = joined_by_copies(entries, contents), self._choose(groups, labels)
        # Only where copies would be divided, since joining them changes the count and so the choice.
        if any((group in held) != (leader in held) for group, leader in zip(groups, together, strict=True)):
            groups, held = together, self._choose(together, labels)
        return [group in held for group in groups]

    def rank(self, group: str) -> int:
        """Groups are drawn in the order of this number."""
        return digest(f"{self.seed}:{group}".encode(errors="surrogateescape"))

    def _choose(self, groups: Sequence[str], labels: Sequence[str]) -> set[str]:
        """Choose `share` of each class's groups, but at least one and never all, given each file's group and label.

        Groups are ranked by a hash of their name. So the choice does not depend on the order of the files or on any
        library's generator, and adding files moves few of the old ones. Groups that span classes form one more class.
        """
        sizes: dict[str, dict[str, int]] = defaultdict(dict)
        for (group, label), size in Counter(zip(groups, labels, strict=True)).items():
            sizes[group][label] = size
        whole, left = Counter(labels), Counter(labels)

        def place(group: str) -> tuple[bool, int]:
            is_most = self.balanced and any(2 * size > whole[label] for label, size in sizes[group].items())
            return is_most, self.rank(group)

        def take(group: str) -> bool:
            if self.balanced and any(size == left[label] for label, size in sizes[group].items()):
                return False
            left.subtract(sizes[group])
            chosen.add(group)
            return True

        # A video with no label cannot be scored.
        ranked = sorted((group for group in sizes if self.share and "" not in sizes[group]), key=place)
        strata = [min(sizes[group]) if len(sizes[group]) == 1 else "" for group in ranked]
        due = {name: min(max(round(self.share * count), 1), count - 1) for name, count in Counter(strata).items()}
        chosen: set[str] = set()
        for group, stratum in zip(ranked, strata, strict=True):
            due[stratum] -= due[stratum] > 0 and take(group)
        for group in ranked if self.balanced else ():
            if any(left[label] == whole[label] for label in sizes[group]):
                take(group)
        return chosen


def parted(entries: Sequence[Entry], is_scored: Sequence[bool]) -> tuple[list[Entry], list[Entry]]:
    """The entries that are trained on, and those that are scored."""
    return list(compress(entries, (not each for each in is_scored))), list(compress(entries, is_scored))


def joined_by_copies(entries: Sequence[Entry], contents: Mapping[str, int]) -> list[str]:
    """Each entry's group, once groups that hold copies of one another are one."""
    files = Counter(contents[path] for path in {each.path for each in entries} if path in contents)
    # The parts of one file stay in the groups that they were given.
    copied = {path: content for path, content in contents.items() if files[content] > 1}
    return joined([each.source for each in entries], (copied.get(each.path) for each in entries))


def refuse_overlaps(trained: Sequence[Entry], scored: Sequence[Entry]) -> None:
    """Parts that overlap have different identities, so nothing later would see that training saw scored frames.

    One and the same part on both sides is let through: `prednext check` lists it, and a test refuses it.
    """
    shared = {entry.path for entry in trained} & {entry.path for entry in scored}
    parts = [
        (entry.start, entry.end, entry.path, side)
        for side, entries in enumerate((trained, scored))
        for entry in entries
        if entry.path in shared
    ]
    furthest: dict[tuple[str, int], tuple[float, float]] = {}  # the end and the start of the part that ends last
    for start, end, path, side in sorted(parts):
        other = furthest.get((path, 1 - side))
        if other and other[0] > start and other != (end, start):
            raise InputError(
                f"The part of {path} that starts at {start:g} s overlaps one on the other side of the split, so "
                "training would see frames that are scored. Shorten one, or give both the same split or group."
            )
        furthest[path, side] = max(furthest.get((path, side), (end, start)), (end, start))
