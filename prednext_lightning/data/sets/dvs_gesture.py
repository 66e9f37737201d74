"""DVS Gesture: long recordings, each with a table of when which gesture is made."""

from collections.abc import Iterator
from pathlib import Path

from prednext_lightning.data.events import EventDataModule, event_recipe
from prednext_lightning.data.index.cache import Index
from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.csv_columns import squeezed
from prednext_lightning.data.listing.files import files_near, fold, unpacking_advice
from prednext_lightning.data.listing.text import read_lines, read_table
from prednext_lightning.errors import InputError
from prednext_lightning.events.info import EventInfo

_CLASSES = (
    *("hand_clapping", "right_hand_wave", "left_hand_wave", "right_arm_clockwise", "right_arm_counter_clockwise"),
    *("left_arm_clockwise", "left_arm_counter_clockwise", "arm_roll", "air_drums", "air_guitar", "other_gestures"),
)
_COLUMNS = ("class", "startTime_usec", "endTime_usec")
_LISTS: dict[Split, str] = {"train": "trials_to_train.txt", "test": "trials_to_test.txt"}


class DVSGesture(EventDataModule):
    """DVS Gesture (Amir et al. 2017), with its own split by person. Each labelled stretch is a sample."""

    bad_share_allowed = 0.0
    official = True
    layout = "the folder that holds trials_to_train.txt, with the .aedat files and their _labels.csv"
    recipe = event_recipe(16, 128, sensor="128x128", split_by="count")
    flip_keeps_label = False

    def read_catalogue(self) -> Catalogue:
        files = {fold(file.name): file for file in reversed(list(files_near(self.root, 2)))}

        def named(name: str) -> Path:
            if fold(name) not in files:
                raise InputError(
                    f"There is no {name} in {self.root}. Point --data.root at {self.layout}."
                    + unpacking_advice(self.root)
                )
            return files[fold(name)]

        splits: dict[Split, list[Entry]] = {}
        for split, name in _LISTS.items():
            trials = dict.fromkeys(fold(line).removesuffix(".aedat") for _, line in read_lines(named(name)))
            splits[split] = [
                entry
                for trial in trials
                for entry in _gestures(trial, files.get(f"{trial}.aedat"), named(f"{trial}_labels.csv"))
            ]
        return Catalogue(list(_CLASSES), splits)

    def from_first_event(self, entries: list[Entry], index: Index) -> list[Entry]:
        """The tables give times on the camera's own clock."""
        starts = {path: EventInfo.from_bytes(info).start_time for path, (_, info) in index.found.items()}

        def since(time: float, path: str) -> float:
            return max(round(1e6 * time) - starts.get(path, 0), 0) / 1e6

        return [each._replace(start=since(each.start, each.path), end=since(each.end, each.path)) for each in entries]


def _gestures(trial: str, recording: Path | None, table: Path) -> Iterator[Entry]:
    path = recording or table.with_name(f"{trial}.aedat")
    rows: dict[tuple[int, int, int], None] = {}  # an ordered set
    for line, cells in read_table(table, "class"):
        by_name = {squeezed(name): cell for name, cell in cells.items()}
        numbers = [by_name.get(squeezed(name.lower()), "").removesuffix(".0") for name in _COLUMNS]
        label, start, end = (int(each) if each.isdecimal() and len(each) < 16 else -1 for each in numbers)
        if not 1 <= label <= len(_CLASSES) or not 0 <= start < end:
            raise InputError(
                f"{table}, line {line}: {', '.join(_COLUMNS)} must be a class from 1 to {len(_CLASSES)}, and a start "
                "before an end in whole microseconds."
            )
        rows[label, start, end] = None
    if not rows:
        raise InputError(f"{table} lists no gestures. Fetch it again.")
    for label, start, end in rows:
        name, person = f"dvsgesture/{trial}/{start}", trial.partition("_")[0]
        yield Entry(str(path), _CLASSES[label - 1], name, start / 1e6, end / 1e6, person)
