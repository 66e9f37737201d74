"""The embedding file: an .npz that NumPy opens with no pickle and without this package."""

import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from prednext_lightning import __version__
from prednext_lightning.errors import InputError
from prednext_lightning.files import check_version

FORMAT_VERSION = 3
_ROWS = ("features", "paths", "ranges", "contents")


@dataclass
class Embeddings:
    """One feature per video, or per stretch of one.

    Attributes:
        features: float32 `[N, D]`, neither centred nor scaled.
        paths: The videos' absolute paths, `[N]`.
        left_out: The paths of the videos that could not be read.
        weights: The fingerprint of the backbone that made the features.
        clips: How many clips of each video were averaged.
        clip: Their frames, stride, size and fps.
        calibration: If those were ReLU weights, the table that converted them. Version 1 has none.
        ranges: `[N, 2]`, each row's start and end in seconds. A whole file has 0 and infinity.
        contents: `[N]`, the content id of its file; 0 from versions 1 and 2.
        window: The seconds of the windows that the videos were cut into, if they were.
    """

    features: NDArray[np.float32]
    paths: NDArray[np.str_]
    left_out: NDArray[np.str_]
    weights: str
    clips: int
    clip: dict[str, Any]
    calibration: NDArray[np.float32] | None
    ranges: NDArray[np.float64]
    contents: NDArray[np.int64]
    window: float | None

    def with_rows_of(self, other: Embeddings, keeps: Callable[[str], bool]) -> Embeddings:
        """These rows, after those of `other` whose paths it `keeps`."""
        kept = np.array([keeps(path) for path in other.paths.tolist()], bool)
        rows: dict[str, Any] = {name: np.concatenate([vars(other)[name][kept], vars(self)[name]]) for name in _ROWS}
        left_out = np.array(
            list(dict.fromkeys([*filter(keeps, other.left_out.tolist()), *self.left_out.tolist()])), str
        )
        return replace(self, **rows, left_out=left_out)

    def write(self, file: BinaryIO) -> None:
        """Store the arrays under their names, and the rest as JSON under `settings`."""
        settings = {"release": __version__, "weights": self.weights, "clips": self.clips, "clip": self.clip}
        settings["window"] = self.window
        arrays = {name: vars(self)[name] for name in (*_ROWS, "left_out")}
        if self.calibration is not None:
            arrays["calibration"] = self.calibration
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, settings=json.dumps(settings), **arrays)

    @classmethod
    def read(cls, path: str | Path) -> Embeddings:
        """Open what `write` stored."""
        if not Path(path).is_file():
            raise InputError(f"There is no file at {path}. `prednext embed` makes one.")
        try:
            with np.load(path, allow_pickle=False) as file:
                settings = json.loads(file["settings"].item())
                check_version(file["format_version"].item(), FORMAT_VERSION, path)
                arrays = file["features"], file["paths"], file["left_out"]
                made = settings["weights"], settings["clips"], settings["clip"], file.get("calibration")
                ranges = file.get("ranges", np.tile([0, np.inf], (len(arrays[1]), 1)))
                contents = file.get("contents", np.zeros(len(ranges), np.int64))
                return cls(*arrays, *made, ranges, contents, settings.get("window"))
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} was not written by `prednext embed`, or it is damaged.") from error
