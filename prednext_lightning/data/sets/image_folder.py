"""Images in class folders, ImageNet among them."""

import re
from pathlib import Path
from typing import Any

from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.listing.catalogue import Row
from prednext_lightning.data.listing.files import fold
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.data.listing.text import read_lines
from prednext_lightning.data.listing.tree import read_tree
from prednext_lightning.data.sets.own_files import USUAL_HOLDOUT, OwnFiles
from prednext_lightning.errors import InputError, first_names

_PUNCTUATION = " \t,;\"'/\\"  # what spreadsheets and shells put around a name


class ImageFolder(OwnFiles, ImageDataModule):
    """Your own images: `train/<class>/` with `val/` or `test/`, or plain `<class>/` folders. The recipe is ImageNet's.

    Args:
        root: The folder.
        class_list: A text file that names one class folder on each line. Only those classes are used.
        holdout: The share of each class to keep for testing, where the images come with no split.
        holdout_seed: Chooses that hold-out. It is apart from the run's seed, so that all runs share one test set.
    """

    layout = "a folder of images: train/<class>/ with val/ or test/, or <class>/ folders"

    def __init__(
        self,
        root: str | Path,
        class_list: str | Path | None = None,
        holdout: float = USUAL_HOLDOUT,
        holdout_seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(root, **options)
        self.class_list = None if class_list is None else Path(class_list).expanduser().absolute()
        self.holdout = Holdout(holdout, holdout_seed)

    def read_rows(self, literal: bool) -> list[Row]:
        lines = None if self.class_list is None else read_lines(self.class_list)
        rows = read_tree(self.root, self.medium, self.layout)
        scored = [row.entry for row in rows if row.split in ("val", "test")]
        if scored and not any(entry.label for entry in scored):
            raise InputError(
                f"The images of {Path(scored[0].path).parent} are in no class folders, so nothing could be scored. "
                "Move each into a folder named after its class (ImageNet's devkit lists them), or move them out of the "
                "root to get a hold-out."
            )
        if lines is not None:
            wanted = self._listed_classes(lines, {row.entry.label for row in rows} - {""})
            rows = [row for row in rows if row.entry.label in wanted]
        return rows

    def _listed_classes(self, lines: list[tuple[int, str]], folders: set[str]) -> set[str]:
        """A line holds one folder's name. A description may follow, as in `n01440764 tench`."""
        by_name = {fold(name): name for name in folders} | {name: name for name in folders}
        wanted, unknown = set(), []
        for number, line in lines:
            whole = line.strip(_PUNCTUATION)
            words = [by_name.get(fold(word.strip(_PUNCTUATION))) for word in re.split(r"[\s,;]+", whole)]
            # Several folders on one line would be a list, of which only the first counted.
            is_described = words[0] and not set(words[1:]) - {None, words[0]}
            if found := by_name.get(whole) or by_name.get(fold(whole)) or (is_described and words[0]):
                wanted.add(found)
            elif whole:
                unknown.append(f"{line[:60]!r} (line {number})")
        if unknown or not wanted:
            raise InputError(
                f"{self.class_list} has lines that name no single class of {self.root}: {first_names(unknown)}. "
                f"Each line must be one folder's name, such as {first_names(sorted(folders))}."
            )
        return wanted


class ImageNet(ImageFolder):
    """ImageNet-1k, with `train/` and `val/` in class folders. With a class list it is ImageNet-100."""

    official = True
    layout = "the folder that holds ImageNet's train/<class>/ and val/<class>/"
