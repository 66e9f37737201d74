"""From a user's rows to splits: the ones that they name, or a hold-out that keeps each source on one side."""

import logging
import os
from collections import defaultdict
from copy import replace
from pathlib import Path

from prednext_lightning.data.listing.catalogue import Catalogue, Contents, Entry, Row, Split
from prednext_lightning.data.listing.holdout import Holdout, joined_by_copies, parted, refuse_overlaps
from prednext_lightning.data.listing.sources import joined, members, shared_sources
from prednext_lightning.errors import first_names

log = logging.getLogger(__name__)


def catalogue_of(rows: list[Row], holdout: Holdout, root: Path, plural: str, contents_of: Contents) -> Catalogue:
    """Use the splits that the rows give; where they give none, hold some labelled files out."""
    splits: dict[Split, list[Entry]] = defaultdict(list)
    for row in rows:
        splits[row.split or "train"].append(row.entry)
    classes = sorted({entry.label for entry in splits.get("train") or (row.entry for row in rows)} - {""})
    catalogue = Catalogue(classes, dict(splits))
    if set(splits) == {"train"}:
        if not classes or not holdout.share:
            # Embedding and labelling read the test split. A score on these is refused as one on training videos.
            return Catalogue(classes, {"train": splits["train"], "test": splits["train"]}, {"tested_on": "all"})
        catalogue = _hold_out(splits["train"], holdout, root, plural, contents_of)
    elif "val" in splits and not any(entry.label for entry in splits.get("test", [])):
        catalogue = replace(catalogue, splits={**splits, "test": splits["val"]}, description={"tested_on": "val"})
    train, val, test = (catalogue.splits.get(split, []) for split in ("train", "val", "test"))
    refuse_overlaps(train, [*val, *test])
    return catalogue


def with_sources(rows: list[Row]) -> list[Row]:
    """`rows`, where the labelled training files that plainly have one source are one recording."""
    places = [place for place, row in enumerate(rows) if row.name and row.entry.label and row.split in (None, "train")]
    keys = shared_sources([rows[place].name for place in places], [rows[place].entry.label for place in places])
    rows = list(rows)
    for place, source in zip(places, joined([rows[place].entry.source for place in places], keys), strict=True):
        if source != rows[place].entry.source:
            rows[place] = rows[place]._replace(entry=rows[place].entry._replace(recording=source))
    return rows


def _hold_out(entries: list[Entry], holdout: Holdout, root: Path, plural: str, contents_of: Contents) -> Catalogue:
    contents = contents_of(entries)
    train, test = parted(entries, holdout.held_out(entries, contents))
    log.info(
        "%s has no test split, so %d of its %d %s are held out as one (--data.holdout 0 trains on all).",
        *(root, len(test), len(entries), plural),
    )
    if groups := members(joined_by_copies(entries, contents), (each.path for each in entries)):
        names = [f"{a.removeprefix(f'{root}{os.sep}')} with {len(others)} more" for a, *others in groups]
        log.info(
            "%d %s come from %d sources, by their group, subfolder, name or look. Each stays on one side: %s.",
            *(sum(map(len, groups)), plural, len(groups), first_names(names)),
        )
    description = {"tested_on": "holdout", "holdout": holdout.share, "holdout_seed": holdout.seed}
    return Catalogue(
        sorted({entry.label for entry in train} - {""}), {"train": train, "test": test}, description, groups
    )
