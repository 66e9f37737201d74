"""Parts of a training list, drawn by recording: a fold, one to choose settings on, and one that keeps its labels."""

from copy import replace
from dataclasses import dataclass
from itertools import compress

from prednext_lightning.data.listing.catalogue import Catalogue, Contents, Entry
from prednext_lightning.data.listing.folds import fold_of_each
from prednext_lightning.data.listing.holdout import Holdout, parted, refuse_overlaps
from prednext_lightning.errors import InputError


@dataclass(frozen=True)
class Shares:
    """The share of the training recordings that stands in for the test list, and the share that is trained on."""

    tuning: float = 0.0
    labels: float = 1.0
    seed: int = 0
    folds: int | None = None
    fold: int | None = None

    def __post_init__(self) -> None:
        is_a_fold = self.folds is not None and self.folds >= 2 and self.fold in range(self.folds)
        if not is_a_fold and (self.folds, self.fold) != (None, None):
            raise InputError("--data.folds must be 2 or more, and --data.fold one of them, counted from 0.")
        if not 0 <= self.tuning < 1:
            raise InputError(f"--data.tuning_share must be at least 0 and below 1, not {self.tuning}.")
        if not 0 < self.labels <= 1:
            raise InputError(f"--data.label_share must be above 0 and at most 1, not {self.labels}.")

    def of(self, catalogue: Catalogue, contents_of: Contents, labelled: bool) -> Catalogue:
        """`catalogue` with these shares. A model that needs no labels still trains on every recording."""
        splits, noted = dict(catalogue.splits), dict(catalogue.description)
        if self.folds:
            pool = [*splits.get("train", []), *splits.get("val", [])]  # A split that is named test stays unseen.
            folds = fold_of_each(pool, contents_of(pool), self.folds, self.seed)
            train, scored = parted(pool, [each == self.fold for each in folds])
            refuse_overlaps(train, scored)
            splits = {"train": train, "test": scored}
            noted |= {"tested_on": "fold", "folds": self.folds, "fold": self.fold, "share_seed": self.seed}
        if self.tuning:
            pool, draw = splits.get("train", []), Holdout(self.tuning, self.seed, bool(noted.get("grouped")))
            train, scored = parted(pool, draw.held_out(pool, contents_of(pool)))
            if not scored:
                raise InputError("--data.tuning_share needs a class with two labelled training recordings or more.")
            splits = {"train": train, "val": scored, "test": scored}
            noted |= {"tested_on": "tuning", "tuning_share": self.tuning, "share_seed": self.seed}
        if self.labels < 1 and labelled:
            splits["train"] = _of_every_class(splits.get("train", []), Holdout(self.labels, self.seed))
            noted |= {"label_share": self.labels, "share_seed": self.seed}
        return replace(catalogue, splits=splits, description=noted)


def _of_every_class(entries: list[Entry], draw: Holdout) -> list[Entry]:
    """The draw passes over a class with one recording, and may miss one whose recordings hold other classes too."""
    kept = list(compress(entries, draw.held_out(entries, {})))
    for label in sorted({each.label for each in entries} - {each.label for each in kept}):
        own = [each for each in entries if each.label == label]
        first = min((each.source for each in own), key=draw.rank)
        kept += [each for each in own if each.source == first]
    return kept
