"""`study.json`: which run folders make up a study now, and under which row's name."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from prednext_lightning.errors import InputError
from prednext_lightning.files import check_version, write_keeping_earlier

FORMAT_VERSION = 1
MANIFEST = "study.json"


class Entry(NamedTuple):
    """One run folder, which may not exist yet, a row and seed that it serves, and the study's name for its data."""

    row: str
    seed: int
    folder: Path
    data: str = ""


class Manifest(NamedTuple):
    """A study's runs. `definition` stands for the files and options that it was made from."""

    definition: str
    entries: list[Entry]

    def write(self, folder: Path) -> None:
        """Write it with relative paths, so that it can move together with its runs."""
        runs = [each._asdict() | {"folder": os.path.relpath(each.folder, folder)} for each in self.entries]
        contents = {"format_version": FORMAT_VERSION, "definition": self.definition, "runs": runs}
        write_keeping_earlier(folder / MANIFEST, json.dumps(contents, indent=2, ensure_ascii=False) + "\n")

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        """Read the one in a study's folder."""
        contents = read_versioned(folder / MANIFEST, FORMAT_VERSION)
        entries = [
            Entry(run["row"], run["seed"], (folder / run["folder"]).resolve(), run.get("data", ""))
            for run in contents["runs"]
        ]
        return cls(contents["definition"], entries)


def read_versioned(path: Path, version: int) -> dict:
    """A JSON file that this package wrote, in a format that this release reads."""
    try:
        contents = json.loads(path.read_bytes())
        found = int(contents["format_version"])
    except ValueError, KeyError, TypeError:
        raise InputError(f"{path} is damaged, or prednext did not write it. Move it away.") from None
    check_version(found, version, path)
    return contents
