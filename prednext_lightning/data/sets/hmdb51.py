"""HMDB51 (Kuehne et al., 2011)."""

import re

from prednext_lightning.data.listing.catalogue import Catalogue
from prednext_lightning.data.listing.text import read_lines
from prednext_lightning.data.sets.official import OfficialSplits
from prednext_lightning.errors import InputError

_LINE = re.compile(r"(?:.*[/\\])?(.+?\.\w+)[\s,;]+([012])")
_TRAIN, _TEST, _UNUSED = "1", "2", "0"


class HMDB51(OfficialSplits):
    """HMDB51 as it unpacks: `<class>/*.avi`, there or one folder down, and `testTrainMulti_7030_splits/`."""

    layout = "the folder that holds the 51 class folders and testTrainMulti_7030_splits/"
    prefix = "hmdb51"
    clip_fields = 6  # April_09_brush_hair_u_nm_np1_ba_goo_0

    def read_catalogue(self) -> Catalogue:
        """Each class has a list that tags its videos for training, for testing or for neither."""
        ending = f"_test_split{self.split}.txt"
        lists = {path.name[: -len(ending)]: path for path in self.find_lists(ending)}
        classes = sorted(lists)
        tagged: dict[str, list[tuple[str, str]]] = {_TRAIN: [], _TEST: [], _UNUSED: []}
        for label in classes:
            for number, line in read_lines(lists[label]):
                if not (match := _LINE.fullmatch(line)):
                    raise InputError(f"{lists[label]}, line {number}: expected a file and 0, 1 or 2, not {line!r}.")
                tagged[match[2]].append((label, match[1]))
        train, test = self.entries(tagged[_TRAIN], tagged[_TEST])
        return Catalogue(classes, {"train": train, "test": test}, {"split": self.split})
