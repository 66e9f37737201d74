"""Cross-validation by group: each recording or person is scored in exactly one fold."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.listing.holdout import Holdout, joined_by_copies
from prednext_lightning.errors import InputError


def fold_of_each(entries: Sequence[Entry], contents: Mapping[str, int], folds: int, seed: int) -> list[int | None]:
    """Each entry's fold, or None if its group has a file with no label. The order of the entries has no say.

    From the largest down, each group joins the fold that has least of its classes, and among those the smallest.
    """
    groups = joined_by_copies(entries, contents)
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for group, entry in zip(groups, entries, strict=True):
        sizes[group][entry.label] += 1
    labelled, rank = [group for group, own in sizes.items() if "" not in own], Holdout(0, seed).rank
    if len(labelled) < folds:
        raise InputError(f"--data.folds {folds} needs as many labelled groups, and there are {len(labelled)}.")
    filled: list[Counter[str]] = [Counter() for _ in range(folds)]
    chosen = {}
    for group in sorted(labelled, key=lambda group: (-sizes[group].total(), rank(group))):
        crowding = [(sum(own[name] * n for name, n in sizes[group].items()), own.total()) for own in filled]
        chosen[group] = fold = crowding.index(min(crowding))
        filled[fold].update(sizes[group])
    return list(map(chosen.get, groups))
