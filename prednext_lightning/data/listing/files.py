"""Finding a data set's folders, lists and videos as its download or its owner left them."""

import os
import re
import shlex
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from prednext_lightning.data.media import VIDEOS, Medium
from prednext_lightning.errors import InputError
from prednext_lightning.video.frame_folder import frames_among

_UNPACKERS = {".rar": "unrar x", ".zip": "unzip", ".tar.gz": "tar -xzf", ".tgz": "tar -xzf", ".tar": "tar -xf"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_WORD = re.compile(r"\d+|[^\W\d_]+")


def is_video(name: str) -> bool:
    """Whether a file's name ends as a video's does."""
    return VIDEOS.has(name)


def fold(name: str) -> str:
    """A name without the differences that copying between systems brings: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def words(name: str) -> list[str]:
    """The runs of letters and of digits in a folded name."""
    return _WORD.findall(fold(name))


def find(root: Path, medium: Medium) -> tuple[list[str], list[str]]:
    """The videos or images below `root` and the other files, each in sorted order, less the hidden ones.

    Folders of numbered frames are the videos where they outnumber the video files. Else they were made from those.
    """
    wanted: list[str] = []
    others: list[str] = []
    frame_folders = []
    for path, is_folder in _walk(str(root), medium is VIDEOS, ()):
        if is_folder:
            frame_folders.append(path)
        else:
            (wanted if medium.has(path) else others).append(path)
    if len(frame_folders) > len(wanted):
        folders = set(frame_folders)
        return sorted([*folders, *(path for path in wanted if path.rpartition(".")[0] not in folders)]), others
    return wanted, others + frame_folders


def _walk(folder: str, frames_too: bool, above: tuple[str, ...]) -> Iterator[tuple[str, bool]]:
    """Each file, or in their place a folder of frames, and whether it is that. Links are followed, not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    children = _children(folder)
    is_leaf = frames_too and not any(is_video(child.name) or child.is_dir() for child in children)
    if is_leaf and frames_among(child.name for child in children):
        yield folder, True
        return
    for child in children:
        if child.is_dir():
            yield from _walk(child.path, frames_too, (*above, real))
        else:
            yield child.path, False


def files_near(folder: Path, depth: int) -> Iterator[Path]:
    """The files in `folder`, then those down to `depth` folders below it."""
    level = [folder] if folder.is_dir() else []
    for _ in range(depth + 1):
        below = []
        for child in (child for parent in level for child in _children(parent)):
            if child.is_dir():
                below.append(Path(child.path))
            elif not is_video(child.name):
                yield Path(child.path)
        level = below


def unpacking_advice(folder: Path) -> str:
    """If archives lie in or just below `folder`, a sentence with the command that unpacks them, else ""."""
    commands: dict[str, None] = {}  # an ordered set
    for file in files_near(folder, 2):
        for suffix, unpacker in _UNPACKERS.items():
            if file.name.lower().endswith(suffix):
                loop = f'for f in *{file.name[-len(suffix) :]}; do {unpacker} "$f"; done'
                commands[f"(cd {shlex.quote(str(file.parent))} && {loop})"] = None
    return f" To unpack the archives there, run: {'; '.join(commands)}" if commands else ""


def _children(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as children:
            shown = [child for child in children if child.name[0] != "." and child.name not in _SYSTEM_FOLDERS]
    except OSError as error:
        if Path(folder).name == "lost+found":
            return []
        raise InputError(f"Cannot list {folder} ({error.strerror}). Check the path and its permissions.") from None
    return sorted(shown, key=lambda child: child.name)
