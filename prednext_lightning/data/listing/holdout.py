"""Keeping scored videos apart from training ones: a seeded hold-out, and a check on parts of one recording."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from prednext_lightning.data.listing.catalogue import Entry, digest
from prednext_lightning.errors import InputError


@dataclass(frozen=True)
class Holdout:
    """The share of each class that is kept for testing, and the seed that chooses it."""

    share: float
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.share < 1:
            raise InputError(f"--data.holdout must be at least 0 and below 1, not {self.share}.")

    def held_out(self, entries: Sequence[Entry], contents: Mapping[str, int]) -> list[bool]:
        """Whether each entry is kept for testing. `contents` has the content ids of the files that may be copies."""
        groups, labels = (
            [each.source for each in entries],
            [each.label for each in entries],
        )
        joined = _joined_by_copies(groups, [each.path for each in entries], contents)
        held = self._choose(groups, labels)
        # Only where copies would be divided, since joining them changes the count and so the choice.
        if any((group in held) != (leader in held) for group, leader in zip(groups, joined, strict=True)):
            groups, held = joined, self._choose(joined, labels)
        return [group in held for group in groups]

    def rank(self, group: str) -> int:
        """Groups are drawn in the order of this number."""
        return digest(f"{self.seed}:{group}".encode(errors="surrogateescape"))

    def _choose(self, groups: Sequence[str], labels: Sequence[str]) -> set[str]:
        """Choose `share` of each class's groups, but at least one and never all, given each file's group and label.

        Groups are ranked by a hash of their name. So the choice does not depend on the order of the files or on any
        library's generator, and adding files moves few of the old ones. Groups that span classes form one more class.
        """
        classes_of = defaultdict(set)
        for group, label in zip(groups, labels, strict=True):
            classes_of[group].add(label)
        strata = defaultdict(list)
        for group, classes in classes_of.items():
            if "" not in classes:  # a video with no label cannot be scored
                strata[min(classes) if len(classes) == 1 else ""].append(group)
        chosen: set[str] = set()
        for members in strata.values():
            count = min(max(round(self.share * len(members)), 1), len(members) - 1) if self.share else 0
            members.sort(key=self.rank)
            chosen.update(members[:count])
        return chosen


def _joined_by_copies(groups: Sequence[str], paths: Sequence[str], contents: Mapping[str, int]) -> list[str]:
    """Each file's group, once groups that hold copies of one another have all taken the first of their names."""
    leaders = {group: group for group in groups}

    def leader(group: str) -> str:
        while leaders[group] != group:
            leaders[group] = group = leaders[leaders[group]]
        return group

    holders: dict[int, list[tuple[str, str]]] = {}
    for group, path in zip(groups, paths, strict=True):
        if path in contents:
            holders.setdefault(contents[path], []).append((path, group))
    for files in holders.values():
        if len({path for path, _ in files}) > 1:  # The parts of one file stay in the groups that they were given.
            first, *others = sorted({leader(group) for _, group in files})
            leaders |= dict.fromkeys(others, first)
    return [leader(group) for group in groups]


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
