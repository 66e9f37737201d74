"""Byte-identical files under two names, which must not pass for a training video and a new one."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from prednext_lightning import distributed
from prednext_lightning.data.index.bad_files import with_reasons
from prednext_lightning.data.index.identity import entry_ids
from prednext_lightning.data.listing.catalogue import Catalogue, Contents
from prednext_lightning.errors import first_names

log = logging.getLogger(__name__)


class Copy(NamedTuple):
    """A scored file, the training file that has its bytes, and the identity by content that they share."""

    scored: str
    trained: str
    identity: int


def copies_across(catalogue: Catalogue, contents_of: Contents) -> list[Copy]:
    """The validation and test entries that training has under another path."""
    trained, val, test = (catalogue.splits.get(split, []) for split in ("train", "val", "test"))
    if not trained or trained is test:
        return []
    contents = contents_of([*trained, *val, *test])
    twins = {entry_ids(entry, contents[entry.path])[0]: entry.path for entry in trained if entry.path in contents}
    found = {(each.path, entry_ids(each, contents[each.path])[0]) for each in (*val, *test) if each.path in contents}
    return sorted(
        Copy(path, twins[identity], identity) for path, identity in found if twins.get(identity, path) != path
    )


def name_copies(copies: Sequence[Copy], plural: str, official: bool) -> None:
    """Warn of them, and say what a test will do."""
    if copies and distributed.rank() == 0:
        names = first_names(with_reasons((copy.scored, f"the same as {copy.trained}") for copy in copies))
        outcome = "A test scores an official split whole." if official else "A test is refused until they are removed."
        log.warning("Training has a copy of %d of the scored %s: %s. %s", len(copies), plural, names, outcome)
