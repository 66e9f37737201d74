"""Whether a list can serve a model that needs labels."""

from collections.abc import Sequence
from pathlib import Path

from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.errors import InputError, first_names


def require_labels(entries: Sequence[Entry], name: str, classes: Sequence[str], source: str) -> None:
    """Refuse the list called `name` if a file has no label, or one outside `classes`, which are those of `source`."""
    if unlabelled := [entry.path for entry in entries if not entry.label and Path(entry.path).exists()]:
        raise InputError(
            f"This model needs labels, but {len(unlabelled)} of the {len(entries)} {name} have none: "
            f"{first_names(unlabelled)}. Put every file in a folder named after its class, with two classes or "
            "more. Videos can also be listed in a CSV with `path` and `label` columns."
        )
    if unknown := sorted({entry.label for entry in entries} - {"", *classes}):
        raise InputError(
            f"The {name} have classes not among those of {source} ({first_names(classes)}): "
            f"{first_names(unknown)}. Rename or remove them, or fine-tune on data that has them."
        )
