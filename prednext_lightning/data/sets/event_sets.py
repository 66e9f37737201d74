"""Images that were filmed with an event camera: N-MNIST, N-Caltech101 and CIFAR10-DVS."""

import math
from collections import defaultdict
from pathlib import Path
from typing import ClassVar

from prednext_lightning.data.events import EventDataModule, event_recipe
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.files import find, fold, unpacking_advice
from prednext_lightning.errors import InputError

_TRAINING_SHARE = 0.9


class _Filmed(EventDataModule):
    """A complete set in class folders, so by default a single bad file is an error."""

    bad_share_allowed = 0.0
    official = True
    names: ClassVar[str]  # a pattern for its files, in lower case

    def files(self) -> list[Path]:
        """In the order of their names."""
        found = [path for path in map(Path, find(self.root, self.medium)[0]) if Path(fold(str(path))).match(self.names)]
        if not found:
            raise InputError(
                f"There is no file like {self.names} under {self.root}. Point --data.root at {self.layout}."
                + unpacking_advice(self.root)
            )
        return found

    def entry(self, path: Path, *folders: str) -> Entry:
        """Its official name holds its class, and any `folders` above."""
        name = "/".join([type(self).__name__, *folders, path.parent.name, path.stem])
        return Entry(str(path), path.parent.name, fold(name))

    def read_catalogue(self) -> Catalogue:
        """With no official split, the last tenth of each class is for testing, as in SpikingJelly."""
        classes: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in map(self.entry, self.files()):
            classes[entry.label].setdefault(entry.official_name, entry)
        splits: dict[Split, list[Entry]] = {"train": [], "test": []}
        for label in sorted(classes):
            entries = list(classes[label].values())
            cut = math.ceil(_TRAINING_SHARE * len(entries))
            splits["train"] += entries[:cut]
            splits["test"] += entries[cut:]
        return Catalogue(sorted(classes), splits)


class NMNIST(_Filmed):
    """N-MNIST (Orchard et al. 2015), with its own split."""

    layout = "the folder that holds Train/<digit>/ and Test/<digit>/"
    names = "[0-9]/*.bin"
    recipe = event_recipe(10, 34, sensor="34x34")
    flip_keeps_label = False

    def read_catalogue(self) -> Catalogue:
        splits: dict[Split, list[Entry]] = {"train": [], "test": []}
        for path in self.files():
            for split, entries in splits.items():
                if fold(path.parent.parent.name) == split:
                    entries.append(self.entry(path, split))
        return Catalogue(sorted({entry.label for entry in splits["train"] or splits["test"]}), splits)


class NCaltech101(_Filmed):
    """N-Caltech101 (Orchard et al. 2015). The last tenth of each class is its test split."""

    layout = "the folder that holds Caltech101/<class>/image_0001.bin"
    names = "image_*.bin"
    recipe = event_recipe(10, 128, sensor="240x180")
    flip_keeps_label = True


class CIFAR10DVS(_Filmed):
    """CIFAR10-DVS (Li et al. 2017). The last tenth of each class is its test split."""

    layout = "the folder that holds <class>/cifar10_<class>_0.aedat"
    names = "cifar10_*.aedat"
    recipe = event_recipe(10, 128, sensor="128x128", transposed=True)
    flip_keeps_label = True
