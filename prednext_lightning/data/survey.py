"""Everything that can be learned about a data set from its lists and its index."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from prednext_lightning.data.index.table import Table
from prednext_lightning.data.listing.catalogue import Split
from prednext_lightning.data.recordings import RecordingDataModule
from prednext_lightning.errors import InputError


@dataclass(frozen=True)
class SplitSurvey:
    """One split. Files are given as `(path, reason)`."""

    listed: int
    usable: int
    per_class: dict[str, int]  # "" counts the videos with no label
    bad: list[tuple[str, str]]
    short: list[tuple[str, str]]  # shorter than one clip
    without_next_clip: int  # too short for a next clip that does not overlap
    refusal: str | None  # the error that a run on this split would stop with


@dataclass(frozen=True)
class Survey:
    """A whole data set. `leaks` pairs each scored video that training also has with that training video."""

    description: dict[str, Any]
    classes: list[str]
    splits: dict[Split, SplitSurvey]
    leaks: list[tuple[str, str]]
    groups: list[list[str]]  # the files that a hold-out kept together
    tables: dict[Split, Table]

    def as_plain(self) -> dict[str, Any]:
        """The findings as values that JSON can hold."""
        splits = {name: asdict(split) for name, split in self.splits.items()}
        return {
            **self.description,
            "classes": self.classes,
            "splits": splits,
            "leaks": self.leaks,
            "groups": self.groups,
        }


def survey(data: RecordingDataModule[Any]) -> Survey:
    """Index every split. Unlike `setup`, this goes on however many files are bad."""
    catalogue = data.catalogue()
    labelled = {entry.label for entries in catalogue.splits.values() for entry in entries} - {""}
    classes = [*catalogue.classes, *sorted(labelled - set(catalogue.classes))]
    labels = {name: label for label, name in enumerate(classes)}
    tables: dict[Split, Table] = {}
    for split in ("train", "val", "test"):
        entries = catalogue.splits.get(split)
        # Where the validation videos, or all videos, stand in as the test split, they are not counted again.
        if entries and not any(entries is catalogue.splits[earlier] for earlier in tables):
            tables[split] = data.index(entries, labels)
    for table in list(tables.values())[:1]:
        data.settle(table)
    splits = {split: _survey_split(data, split, table, classes) for split, table in tables.items()}
    description = {"name": type(data).__name__, **catalogue.description}
    return Survey(description, classes, splits, _leaks(tables), catalogue.groups, tables)


def _survey_split(data: RecordingDataModule[Any], split: Split, table: Table, classes: list[str]) -> SplitSurvey:
    names, lengths = [*classes, ""], [data.lengths(table, index) for index in range(len(table))]
    short = [
        (table.path(index), f"{length} of the {span} {unit} that a clip spans")
        for index, (length, span, _, unit) in enumerate(lengths)
        if length < span
    ]
    try:
        data.judge(table, split)
        refusal = None
    except InputError as error:
        refusal = str(error)
    per_class = dict(Counter(names[label] for label in table.labels))
    without_next_clip = sum(length < with_next for length, _, with_next, _ in lengths)
    return SplitSurvey(table.listed, len(table), per_class, table.left_out, short, without_next_clip, refusal)


def _leaks(tables: dict[Split, Table]) -> list[tuple[str, str]]:
    if "train" not in tables:
        return []
    train = tables["train"]
    trained = {identity: index for index, ids in enumerate(train.ids.tolist()) for identity in ids}
    return [
        (table.path(index), f"the same as {train.path(twins[0])}")
        for table in tables.values()
        if table is not train
        for index, ids in enumerate(table.ids.tolist())
        if (twins := [trained[identity] for identity in ids if identity in trained])
    ]
