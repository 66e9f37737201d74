"""One reader for each family of files. A file's first bytes say which, and its name only where they cannot."""

from pathlib import Path

from prednext_lightning.errors import VideoError
from prednext_lightning.events.readers import aedat, aedat4, arrays, atis, prophesee
from prednext_lightning.events.readers.blocks import Format, Layout

SUFFIXES = (".aedat", ".aedat4", ".bin", ".dat", ".h5", ".hdf5", ".npy", ".npz", ".raw")
FORMATS: dict[str, Format] = atis.FORMATS | aedat.FORMATS | aedat4.FORMATS | prophesee.FORMATS | arrays.FORMATS


def layout_of(path: str) -> Layout:
    """What a file's header says."""
    with Path(path).open("rb") as file:
        start = file.read(64)
        file.seek(0)
        if not start:
            raise VideoError(path, "empty")
        if start.startswith(aedat4.MAGIC):
            return aedat4.layout(path, file)
        if start.startswith(aedat.MAGIC):
            return aedat.layout(path, file)
        if prophesee.HEADER_LINE.match(start + b"\n"):
            return prophesee.layout(path, file)
    if kind := next((kind for magic, kind in arrays.MAGICS.items() if start.startswith(magic)), None):
        return arrays.layout(path, kind)
    if path.lower().endswith(".bin"):
        return Layout("bin")
    raise VideoError(path, "it does not start as an AEDAT, Prophesee, NumPy or HDF5 file does")
