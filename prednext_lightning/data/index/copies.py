"""Byte-identical files under two names, which must not pass for a training video and a new one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prednext_lightning.data.index.identity import entry_ids
from prednext_lightning.data.listing.catalogue import Entry


class Copy(NamedTuple):
    """A scored file, the training file that has its bytes, and the identity by content that they share."""

    scored: str
    trained: str
    identity: int


def copies_across(trained: Sequence[Entry], scored: Sequence[Entry], contents: Mapping[str, int]) -> list[Copy]:
    """The scored entries that training has under another path. `contents` holds the files' content ids."""
    twins = {entry_ids(entry, contents[entry.path])[0]: entry.path for entry in trained if entry.path in contents}
    found = ((entry.path, entry_ids(entry, contents[entry.path])[0]) for entry in scored if entry.path in contents)
    return [Copy(path, twins[identity], identity) for path, identity in found if twins.get(identity, path) != path]
