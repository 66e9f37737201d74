"""Byte-identical files under two names, which must not pass for a training video and a new one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prednext_lightning.data.catalogue import Entry
from prednext_lightning.data.identity import entry_ids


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


def joined_by_copies(groups: Sequence[str], paths: Sequence[str], contents: Mapping[str, int]) -> list[str]:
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
