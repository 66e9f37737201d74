"""Parts of a training list, drawn by recording: a fold, one to choose settings on, and one that keeps its labels."""

from copy import replace
from dataclasses import dataclass
from itertools import compress
from operator import not_

from prednext_lightning.data.listing.catalogue import Catalogue, Contents
from prednext_lightning.data.listing.folds import fold_of_each
from prednext_lightning.data.listing.holdout import Holdout, refuse_overlaps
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
        if (self.folds, self.fold) != (None, None) and not (
            2 <= (self.folds or 0) > (-1 if self.fold is None else self.fold) >= 0
        ):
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
            is_scored = [each == self.fold for each in folds]
            splits = {"train": list(compress(pool, map(not_, is_scored))), "test": list(compress(pool, is_scored))}
            refuse_overlaps(splits["train"], splits["test"])
            noted |= {"tested_on": "fold", "folds": self.folds, "fold": self.fold, "share_seed": self.seed}
        if self.tuning:
            train = splits.get("train", [])
            held = Holdout(self.tuning, self.seed, bool(noted.get("grouped"))).held_out(train, contents_of(train))
            if not any(held):
                raise InputError("--data.tuning_share needs a class with two labelled training recordings or more.")
            scored = list(compress(train, held))
            splits = {"train": list(compress(train, (not each for each in held))), "val": scored, "test": scored}
            noted |= {"tested_on": "tuning", "tuning_share": self.tuning, "share_seed": self.seed}
        if self.labels < 1 and labelled:
            train = splits.get("train", [])
            kept = list(compress(train, Holdout(self.labels, self.seed).held_out(train, {})))
            # The draw passes over a class with one recording, and may miss one whose recordings hold other classes too.
            for label in sorted({each.label for each in train} - {each.label for each in kept}):
                own = [each for each in train if each.label == label]
                first = min((each.source for each in own), key=Holdout(self.labels, self.seed).rank)
                kept += [each for each in own if each.source == first]
            splits["train"] = kept
            noted |= {"label_share": self.labels, "share_seed": self.seed}
        return replace(catalogue, splits=splits, description=noted)
