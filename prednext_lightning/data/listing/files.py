"""Finding a data set's folders, lists and videos as its download or its owner left them."""

import os
import shlex
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from prednext_lightning.data.media import VIDEOS
from prednext_lightning.errors import InputError

_UNPACKERS = {".rar": "unrar x", ".zip": "unzip", ".tar.gz": "tar -xzf", ".tgz": "tar -xzf", ".tar": "tar -xf"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def is_video(name: str) -> bool:
    """Whether a file's name ends as a video's does."""
    return name.lower().endswith(VIDEOS.suffixes)


def fold(name: str) -> str:
    """A name without the differences that copying between systems brings: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def walk(folder: str | Path, _above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every file below `folder` that is not hidden, in sorted order. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in _above:
        return
    for child in _children(folder):
        if child.is_dir():
            yield from walk(child.path, (*_above, real))
        else:
            yield child.path


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in `folder` that are not hidden, sorted."""
    return [Path(child.path) for child in _children(folder) if child.is_dir()] if folder.is_dir() else []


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
