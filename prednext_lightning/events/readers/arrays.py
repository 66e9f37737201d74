"""Arrays of t, x, y and p in NumPy's and HDF5 files: four of them, one with named fields, or one of four columns."""

import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from prednext_lightning.errors import VideoError, first_names
from prednext_lightning.events.readers.blocks import BLOCK, Blocks, Format, Layout

MAGICS = {b"\x93NUMPY": "npy", b"PK\x03\x04": "npz", b"\x89HDF": "hdf5"}
_NAMES = (
    ("t", "ts", "time", "times", "timestamp", "timestamps"),
    ("x", "xs"),
    ("y", "ys"),
    ("p", "ps", "pol", "polarity", "polarities", "on"),
)
_COLUMN_ORDERS = ("txyp", "xytp", "xypt")
_IN_SECONDS = 1
_LARGEST_DEFLATED = 2**32


def layout(path: str, kind: str) -> Layout:
    """Times with fractions are seconds, and whole ones microseconds."""
    with _columns(path, kind) as (times, *_):
        first = times[:BLOCK]
        return Layout(kind, 0, len(times), variant=_IN_SECONDS * bool((first != first.round()).any()))


def _blocks(kind: str, path: str, layout: Layout, offset: int, state: int) -> Blocks:
    with _columns(path, kind) as columns:
        for start in range(offset, layout.stop, BLOCK):
            t, x, y, p = (np.asarray(each[start : start + BLOCK]) for each in columns)
            if t.dtype.kind == "f":
                t = (t.astype(np.float64) * (1e6 if layout.variant == _IN_SECONDS else 1)).round()
            if not all((abs(each) < 2.0**62).all() for each in (t, x, y, p) if each.dtype.kind == "f"):
                raise VideoError(path, "it holds a value that is not finite")
            if x.dtype.kind == "f" and max(x.max(), y.max()) <= 1 and (x != x.round()).any():
                raise VideoError(path, "its x and y lie between 0 and 1, and must count pixels")
            events = np.stack([t, x, y, p], axis=1, dtype=np.int64, casting="unsafe")
            events[p == -1, 3] = 0
            yield events, start + BLOCK, state


@contextmanager
def _columns(path: str, kind: str) -> Iterator[list[Any]]:
    """t, x, y and p, of which only the slices that are asked for are read."""
    try:
        with ExitStack() as opened:
            arrays = {"npy": _npy, "npz": _npz, "hdf5": _hdf5}[kind](path, opened)
            columns = _named(arrays) or _in_one_array(path, arrays)
            if any(each.ndim != 1 or each.dtype.kind not in "biuf" or len(each) != len(columns[0]) for each in columns):
                raise VideoError(path, "its t, x, y and p must be flat arrays of numbers, of one length")
            yield columns
    except VideoError:
        raise
    except (
        ValueError, TypeError, LookupError, RuntimeError, EOFError, OverflowError, SyntaxError, struct.error,
        tokenize.TokenError, zipfile.BadZipFile, zlib.error,
    ) as error:  # fmt: skip
        raise VideoError(path, f"truncated or damaged ({str(error).partition('\n')[0][:100]})") from None


def _npy(path: str, opened: ExitStack) -> dict[str, Any]:
    return {"array": np.load(path, mmap_mode="r")}


def _npz(path: str, opened: ExitStack) -> dict[str, Any]:
    status = Path(path).stat()
    return _last_npz(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)
def _last_npz(path: str, size: int, modified: int) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        return _members(path, archive)


def _members(path: str, archive: zipfile.ZipFile) -> dict[str, Any]:
    """One that is stored as it is can be mapped. A compressed one has to be read whole."""
    arrays = {}
    if sum(each.file_size for each in archive.infolist() if each.compress_type) > _LARGEST_DEFLATED:
        raise VideoError(path, "it unpacks to more than 4 GiB; save it with numpy.savez or as HDF5")
    for member in archive.infolist():
        name = member.filename.removesuffix(".npy")
        with archive.open(member) as file:
            version = np.lib.format.read_magic(file)
            shape, by_column, dtype = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")(file)
            if dtype.hasobject:
                continue
            if member.compress_type or member.file_size < BLOCK:
                arrays[name] = np.frombuffer(file.read(), dtype).reshape(shape, order="CF"[by_column])  # type: ignore[call-overload]
                continue
            lengths = np.fromfile(path, "<u2", 2, offset=member.header_offset + 26)  # of its name and its extras
            start = member.header_offset + 30 + sum(lengths.tolist()) + file.tell()
            arrays[name] = np.memmap(path, dtype, "r", start, shape, "CF"[by_column])  # type: ignore[call-overload]
    return arrays


def _hdf5(path: str, opened: ExitStack) -> dict[str, Any]:
    import h5py
    import hdf5plugin  # noqa: F401 (it registers the filters that DSEC is compressed with)

    items: dict[str, Any] = {}
    opened.enter_context(h5py.File(path, "r", locking=False)).visititems(items.__setitem__)
    return {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}


def _named(arrays: Mapping[str, Any]) -> list[Any] | None:
    """The four arrays of the one group that has them all."""
    groups: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        group, _, name = key.lower().rpartition("/")
        groups.setdefault(group, {})[name] = array
    found = [[next((own[name] for name in names if name in own), None) for names in _NAMES] for own in groups.values()]
    whole = [columns for columns in found if all(each is not None for each in columns)]
    return whole[0] if len(whole) == 1 else None


def _in_one_array(path: str, arrays: Mapping[str, Any]) -> list[Any]:
    found = [_named({name: _Part(array, name) for name in array.dtype.names or ()}) for array in arrays.values()]
    found += [_by_values(array) for array in arrays.values() if array.shape[1:] == (4,)]
    if len(columns := list(filter(None, found))) != 1:
        held = first_names([f"{name} {list(array.shape)}" for name, array in arrays.items()]) or "nothing"
        raise VideoError(path, f"it must hold one set of t, x, y and p, in the order of time, and holds {held}")
    return columns[0]


def _by_values(array: Any) -> list[Any] | None:
    """Columns with no names, in the usual order in which polarity has two values and time steps back least."""
    first, steps_back = np.asarray(array[:BLOCK], np.float64), {}
    for order in _COLUMN_ORDERS:
        t, p = (first[:, order.index(name)] for name in "tp")
        if np.isin(p, (-1, 0, 1)).all() and (count := (np.diff(t) < 0).sum()) <= len(t) // 100:
            steps_back[order] = count
    best = min(steps_back, key=steps_back.__getitem__, default=None)
    return None if best is None else [_Part(array, best.index(name)) for name in "txyp"]


class _Part:
    """One field or one column of an array."""

    def __init__(self, array: Any, key: str | int) -> None:
        self.array, self.key = array, key
        self.ndim: int = array.ndim if isinstance(key, str) else 1
        self.dtype = array.dtype[key] if isinstance(key, str) else array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice) -> Any:
        return self.array[rows][self.key] if isinstance(self.key, str) else self.array[rows, self.key]


FORMATS = {kind: Format(partial(_blocks, kind)) for kind in MAGICS.values()}
