"""What UCF101 and HMDB51 share: a complete set in class folders, with three official splits."""

from pathlib import Path
from typing import Any, ClassVar

from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.listing.files import files_near, find, fold, is_video, unpacking_advice
from prednext_lightning.data.media import VIDEOS
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.errors import InputError


class OfficialSplits(VideoDataModule):
    """A data set with three official splits. It is complete, so by default a single bad file is an error.

    Args:
        root: The folder that the videos and the lists were unpacked in.
        split: Which official split to use: 1, 2 or 3.
        lists: The folder of the split lists, if they are not under root.
    """

    bad_share_allowed = 0.0
    official = True
    prefix: ClassVar[str]  # of its videos' official names
    clip_fields: ClassVar[int]  # at the end of a name, after those that name the recording

    def __init__(self, root: str | Path, split: int = 1, lists: str | Path | None = None, **options: Any) -> None:
        super().__init__(root, **options)
        if split not in (1, 2, 3):
            raise InputError(f"--data.split must be 1, 2 or 3, not {split}.")
        self.split = split
        self.lists = None if lists is None else Path(lists).expanduser().absolute()

    def find_lists(self, ending: str) -> list[Path]:
        """The list files whose names end in `ending`, from the first folder that has any."""
        folder = self.lists or self.root
        found = [file for file in files_near(folder, 2) if fold(file.name).endswith(fold(ending))]
        if not found:
            raise InputError(
                f"There is no list named *{ending} in {folder}. Point --data.root at {self.layout}, or --data.lists "
                f"at the lists.{unpacking_advice(folder)}"
            )
        return [file for file in found if file.parent == found[0].parent]

    def entries(self, *splits: list[tuple[str, str]]) -> list[list[Entry]]:
        """Find the file of each `(class, file name)`, whatever its letter case and its container."""
        files: dict[tuple[str, str], str] = {}
        for path in map(Path, find(self.root, VIDEOS)[0]):
            # Folders of frames often ship with no class folders around them.
            key = (fold(path.parent.name), fold(path.stem)) if is_video(path.name) else ("", fold(path.name))
            if key not in files or (path.suffix.lower() == ".avi" and not files[key].lower().endswith(".avi")):
                files[key] = str(path)

        def file(label: str, name: str) -> str | None:
            stem = fold(Path(name).stem)
            return files.get((fold(label), stem)) or files.get(("", stem))

        if not any(file(label, name) for split in splits for label, name in split):
            raise InputError(
                f"None of the listed videos is in a class folder under {self.root}. Point --data.root at "
                f"{self.layout}.{unpacking_advice(self.root)}"
            )
        videos = Path(next(iter(files.values()))).parent.parent

        def entry(label: str, name: str) -> Entry:
            path, stem = file(label, name) or str(videos / label / name), fold(Path(name).stem)
            return Entry(path, label, f"{self.prefix}/{stem}", recording=stem.rsplit("_", self.clip_fields)[0])

        return [[entry(label, name) for label, name in dict.fromkeys(split)] for split in splits]
