"""UCF101 (Soomro, Zamir and Shah, 2012)."""

import re
from pathlib import Path

from prednext_lightning.data.listing.catalogue import Catalogue
from prednext_lightning.data.listing.files import fold
from prednext_lightning.data.listing.text import read_lines
from prednext_lightning.data.sets.official import OfficialSplits
from prednext_lightning.errors import InputError

_CLASS_LINE = re.compile(r"(\d+)[\s,;]+(\w+)")
_VIDEO_LINE = re.compile(r"(?:.*[/\\])?(\w+)[/\\]+([^/\\]+\.\w+)(?:[\s,;]+\d+)?")


class UCF101(OfficialSplits):
    """UCF101 as it unpacks: `UCF-101/<class>/*.avi` and `ucfTrainTestlist/`."""

    layout = "the folder that holds UCF-101/ and ucfTrainTestlist/"
    prefix = "ucf101"
    clip_fields = 1  # v_Archery_g08_c01

    def read_catalogue(self) -> Catalogue:
        """A video's class is its folder in the list, since the test lists have no labels."""
        classes = _read_classes(self.find_lists("classInd.txt")[0])
        lists = (self.find_lists(f"{part}list0{self.split}.txt")[0] for part in ("train", "test"))
        train, test = self.entries(*(_read_videos(path, classes) for path in lists))
        return Catalogue(classes, {"train": train, "test": test}, {"split": self.split})


def _read_classes(path: Path) -> list[str]:
    numbers = {}
    for number, line in read_lines(path):
        if not (match := _CLASS_LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected a number and a class name, not {line!r}.")
        numbers[match[2]] = int(match[1])
    return sorted(numbers, key=numbers.__getitem__)


def _read_videos(path: Path, classes: list[str]) -> list[tuple[str, str]]:
    by_folder = {fold(name): name for name in classes}
    videos = []
    for number, line in read_lines(path):
        if not (match := _VIDEO_LINE.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected Class/video.avi, not {line!r}.")
        if fold(match[1]) not in by_folder:
            raise InputError(f"{path}, line {number}: the class {match[1]!r} is not in classInd.txt.")
        videos.append((by_folder[fold(match[1])], match[2]))
    return videos
