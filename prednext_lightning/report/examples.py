"""`examples-*.npz`: the few features and frames from a test that a report draws."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.errors import InputError
from prednext_lightning.files import check_version, replacing

FORMAT_VERSION = 1


@dataclass
class Sample:
    """Some of a test's videos. Q is 0 unless the test was a retrieval.

    Attributes:
        features: `[N, T, D]`, the backbone's output at each step of one clip of each video.
        classes: `[N]`, their class names.
        frames: `[Q, 1 + K, H, W, 3]`, the middle frame of each query and of its nearest training videos.
        frame_classes: `[Q, 1 + K]`, their class names.
        similarities: `[Q, K]`, each neighbour's cosine with its query.
    """

    features: NDArray[np.floating]
    classes: NDArray[np.str_]
    frames: NDArray[np.uint8]
    frame_classes: NDArray[np.str_]
    similarities: NDArray[np.floating]

    def write(self, folder: Path) -> str:
        """Store it under a name that follows from its content, so that no test replaces another's. Returns the name."""
        contents = io.BytesIO()
        np.savez_compressed(contents, format_version=FORMAT_VERSION, **vars(self))
        name = f"examples-{hashlib.sha256(contents.getbuffer()).hexdigest()[:10]}.npz"
        with replacing(folder / name) as file:
            file.write(contents.getbuffer())
        return name

    @classmethod
    def read(cls, path: Path) -> Sample:
        """Load one. Nothing in it is unpickled."""
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
            version = int(arrays.pop("format_version"))
        except ValueError, KeyError, EOFError, zipfile.BadZipFile:
            raise InputError(f"{path} is damaged. Delete it, or run its test again.") from None
        check_version(version, FORMAT_VERSION, path)
        return cls(**arrays)
