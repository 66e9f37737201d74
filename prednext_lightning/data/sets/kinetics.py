"""Kinetics (Kay et al., 2017), and its MiniKinetics-200 subset (Xie et al., 2018)."""

import re
from pathlib import Path
from typing import Any

from prednext_lightning.data.listing.catalogue import Catalogue, Entry, Split
from prednext_lightning.data.listing.files import files_near, find, fold, unpacking_advice
from prednext_lightning.data.listing.text import read_lines, read_table
from prednext_lightning.data.media import VIDEOS
from prednext_lightning.data.request import Recipe
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.errors import InputError, first_names
from prednext_lightning.video.sampling import ClipSettings

_SPLIT_NAMES: dict[Split, str] = {"train": "train", "val": "val(idate|idation)?", "test": "test"}
_ID = re.compile(r"[\w-]{11}")
_FILE_NAME = re.compile(rf"({_ID.pattern})(_\d+_\d+)?(\.\w+)*")


class Kinetics(VideoDataModule):
    """Kinetics-400, -600 or -700: `annotations/train.csv` and so on, with the videos anywhere under the root.

    Args:
        root: The folder that holds annotations/ and the videos. Files in replacement/ win over others.
        lists: The folder of the CSV files, if they are not under root.
    """

    recipe = Recipe(ClipSettings(frames=8, stride=8, size=112), pretrain_epochs=120, finetune_epochs=50)
    official = True
    layout = "the folder that holds annotations/train.csv, annotations/val.csv and the unpacked videos"

    def __init__(self, root: str | Path, lists: str | Path | None = None, **options: Any) -> None:
        super().__init__(root, **options)
        self.lists = None if lists is None else Path(lists).expanduser().absolute()

    def read_catalogue(self) -> Catalogue:
        """The test split is test.csv if its videos are there and have labels, else val.csv."""
        folders = [folder for folder in (self.lists, self.root) if folder]
        labels = self.read_labels([file for folder in folders for file in files_near(folder, 1)])
        files = self._find_videos()
        self._label_by_folder(labels, files)
        splits = {
            split: [
                Entry(files.get(video) or f"{self.root}/{split}/{video}.mp4", label, f"kinetics/{video}")
                for video, label in videos.items()
            ]
            for split, videos in labels.items()
        }
        test = labels.get("test", {})
        tested_on = "test"
        if "val" in splits and not any(label and video in files for video, label in test.items()):
            splits["test"], tested_on = splits["val"], "val"
        classes = sorted({label for videos in labels.values() for label in videos.values()} - {""})
        return Catalogue(classes, splits, {"tested_on": tested_on})

    def read_labels(self, files: list[Path]) -> dict[Split, dict[str, str]]:
        """The class of each YouTube id in each split, from the annotations among `files`."""
        paths = self._find_lists(files, r"(.*[-_])?{}\.csv")
        if not paths:
            raise InputError(
                f"There is no train.csv or val.csv in {self.lists or self.root}. Point --data.root at {self.layout}, "
                "or --data.lists at the annotations. With class folders and no annotations, use --data VideoFolder."
            )
        return {split: _read_annotations(path) for split, path in paths.items()}

    def _label_by_folder(self, labels: dict[Split, dict[str, str]], files: dict[str, str]) -> None:
        """Where a list gives no class, a video in `<split>/<class>/` takes its folder's."""
        known = {label for videos in labels.values() for label in videos.values()} - {""}
        spellings = {fold(label): label for label in known}
        for videos in labels.values():
            for video in [video for video, label in videos.items() if not label and video in files]:
                *above, folder = ("", *Path(files[video]).relative_to(self.root).parent.parts)
                name = folder.replace("_", " ")
                if known:
                    videos[video] = spellings.get(fold(name), "")
                elif len(above) > 1 and not re.fullmatch("|".join(_SPLIT_NAMES.values()), fold(name)):
                    videos[video] = name

    def _find_lists(self, files: list[Path], pattern: str) -> dict[Split, Path]:
        paths = {}
        for split, name in _SPLIT_NAMES.items():
            found = [file for file in files if re.fullmatch(pattern.format(name), fold(file.name))]
            rivals = sorted({file.name for file in found if file.parent == found[0].parent})
            if len(rivals) > 1:
                raise InputError(f"{found[0].parent} has several {split} lists: {first_names(rivals)}. Keep one.")
            if found:
                paths[split] = found[0]
        return paths

    def _find_videos(self) -> dict[str, str]:
        files: dict[str, str] = {}
        replacements: dict[str, str] = {}
        root = len(str(self.root))
        for path in find(self.root, VIDEOS)[0]:
            folder, _, name = path[root:].replace("\\", "/").rpartition("/")
            if match := _FILE_NAME.fullmatch(name):
                (replacements if "/replacement" in folder.lower() else files)[match[1]] = path
        if not files and not replacements:
            raise InputError(
                f"There are no videos named by YouTube id under {self.root}. Point --data.root at {self.layout}."
                f"{unpacking_advice(self.root)}"
            )
        return files | replacements


class MiniKinetics(Kinetics):
    """MiniKinetics-200: a Kinetics-400 folder, with `train_ytid_list.txt` and `val_ytid_list.txt` in it or in lists."""

    layout = "a Kinetics-400 folder that also holds train_ytid_list.txt and val_ytid_list.txt"

    def read_labels(self, files: list[Path]) -> dict[Split, dict[str, str]]:
        """The lists hold bare ids, whose classes come from the Kinetics-400 annotations."""
        paths = self._find_lists(files, r"{}_ytid_list\.txt")
        if not paths:
            raise InputError(
                f"There is no train_ytid_list.txt or val_ytid_list.txt in {self.lists or self.root}. Point "
                "--data.lists at the MiniKinetics-200 lists."
            )
        known = {video: label for videos in super().read_labels(files).values() for video, label in videos.items()}
        labels = {}
        for split, path in paths.items():
            listed = [_checked_id(line, path, number) for number, line in read_lines(path)]
            if not any(video in known for video in listed):
                raise InputError(f"No id of {path} is in the annotations. Add Kinetics-400's {split}.csv to them.")
            labels[split] = {video: known.get(video, "") for video in listed}
        return labels


def _read_annotations(path: Path) -> dict[str, str]:
    rows = read_table(path, "youtube_id")
    return {_checked_id(row.get("youtube_id", ""), path, number): row.get("label", "") for number, row in rows}


def _checked_id(text: str, path: Path, line: int) -> str:
    if not _ID.fullmatch(text):
        raise InputError(
            f"{path}, line {line}: {text!r} is not a YouTube id. Spreadsheets mangle the ids that start with '-', so "
            "use the list as it was downloaded."
        )
    return text
