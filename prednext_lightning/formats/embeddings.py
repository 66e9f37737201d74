"""The embedding file: an .npz that NumPy opens with no pickle and without this package."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from prednext_lightning import __version__
from prednext_lightning.errors import InputError
from prednext_lightning.files import check_version

FORMAT_VERSION = 2


@dataclass
class Embeddings:
    """One feature per video.

    Attributes:
        features: float32 `[N, D]`, neither centred nor scaled.
        paths: The videos' absolute paths, `[N]`.
        left_out: The paths of the videos that could not be read.
        weights: The fingerprint of the backbone that made the features.
        clips: How many clips of each video were averaged.
        clip: Their frames, stride, size and fps.
        calibration: If those were ReLU weights, the table that converted them. Version 1 has none.
    """

    features: NDArray[np.float32]
    paths: NDArray[np.str_]
    left_out: NDArray[np.str_]
    weights: str
    clips: int
    clip: dict[str, Any]
    calibration: NDArray[np.float32] | None = None

    def write(self, file: BinaryIO) -> None:
        """Store the arrays under their names, and the rest as JSON under `settings`."""
        settings = {"release": __version__, "weights": self.weights, "clips": self.clips, "clip": self.clip}
        arrays = {"features": self.features, "paths": self.paths, "left_out": self.left_out}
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
                return cls(*arrays, settings["weights"], settings["clips"], settings["clip"], file.get("calibration"))
        except InputError:
            raise
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} was not written by `prednext embed`, or it is damaged.") from error
