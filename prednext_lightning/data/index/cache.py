"""The index of a data set: what probing found in each file, cached outside the data folder."""

import os
import struct
import time
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from prednext_lightning.caches import cache_folder
from prednext_lightning.data.index.identity import content_id
from prednext_lightning.data.index.packed import Packed
from prednext_lightning.data.listing.catalogue import digest
from prednext_lightning.data.media import Medium
from prednext_lightning.data.workers import end_with_the_parent, start_method, usable_cores
from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.files import replacing
from prednext_lightning.video.container import reading

FORMAT_VERSION = 2
_SAVE_EVERY_SECONDS = 60
_FILES_WORTH_A_POOL = 16
# A record is the file's signature (size, modification time), its content id, and then what probing found.
_SIGNATURE, _ID = struct.Struct("<qq"), struct.Struct("<q")


class Index(NamedTuple):
    """By path: each readable file's content id and what probing found, and the reason for each other file."""

    found: dict[str, tuple[int, bytes]]
    bad: dict[str, str]


def index_files(root: Path, paths: Iterable[str], medium: Medium) -> Index:
    """Index the files. Only new and changed ones are probed."""
    signatures, bad = _signatures(paths)

    def stale(records: dict[str, bytes]) -> list[str]:
        return [path for path, signature in signatures.items() if not records.get(path, b"").startswith(signature)]

    file = cache_file(root, medium)
    records = _load(file)
    if stale(records):
        with _locked(file):
            records = _load(file)  # another rank may have done the work while we waited
            bad |= _update(file, records, {path: signatures[path] for path in stale(records)}, medium)
    return Index({path: _split(records[path]) for path in signatures if path not in bad}, bad)


def repeated_contents(root: Path, paths: Iterable[str], medium: Medium) -> dict[str, int]:
    """The content id of each file that may have a copy: another of its size. Nothing is decoded."""
    signatures, _ = _signatures(paths)
    sizes = {path: _SIGNATURE.unpack(signature)[0] for path, signature in signatures.items()}
    counts, contents = Counter(sizes.values()), {}
    if suspects := [path for path, size in sizes.items() if size and counts[size] > 1]:
        records = _load(cache_file(root, medium))
    for path in suspects:
        with suppress(OSError, VideoError):  # Indexing names it.
            is_indexed = records.get(path, b"").startswith(signatures[path])
            contents[path] = _split(records[path])[0] if is_indexed else content_id(path)
    return contents


def _signatures(paths: Iterable[str]) -> tuple[dict[str, bytes], dict[str, str]]:
    signatures, bad = {}, {}
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of 240,000 files costs a second)
            signatures[path] = _SIGNATURE.pack(status.st_size, status.st_mtime_ns)
        except OSError as error:
            bad[path] = "missing" if isinstance(error, FileNotFoundError) else f"unreadable ({error.strerror})"
    return signatures, bad


def _split(record: bytes) -> tuple[int, bytes]:
    return _ID.unpack_from(record, _SIGNATURE.size)[0], record[_SIGNATURE.size + _ID.size :]


def cache_file(root: Path, medium: Medium) -> Path:
    """Where the index of `root` lives."""
    key = digest(os.fsencode(root)) % 2**64
    return cache_folder() / f"{medium.plural}-v{FORMAT_VERSION}-{medium.reader}-{key:016x}.npz"


def _update(file: Path, records: dict[str, bytes], signatures: dict[str, bytes], medium: Medium) -> dict[str, str]:
    """Probe files into `records` and the cache. Failures are returned and not cached, since their cause may pass."""
    bad, saved_at, unsaved = {}, time.monotonic(), False
    results = tqdm(
        _probe_all(list(signatures), medium), f"Indexing {medium.plural}", len(signatures), unit="file", delay=1
    )
    for result, (path, signature) in zip(results, signatures.items(), strict=True):
        if isinstance(result, str):
            bad[path] = result
            continue
        records[path], unsaved = signature + result, True
        if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
            _save(file, records)
            saved_at = time.monotonic()
    if unsaved:
        _save(file, records)
    return bad


def _probe_all(paths: list[str], medium: Medium) -> Iterator[bytes | str]:
    cores, probe = usable_cores(), partial(_probe_one, medium)
    if cores == 1 or len(paths) < _FILES_WORTH_A_POOL:
        yield from map(probe, paths)
        return
    pool = ProcessPoolExecutor(min(cores, len(paths), 32), get_context(start_method()), end_with_the_parent)
    try:
        yield from pool.map(probe, paths, chunksize=min(1 + len(paths) // (16 * cores), 32))
    finally:
        pool.shutdown(cancel_futures=True)


def _probe_one(medium: Medium, path: str) -> bytes | str:
    try:
        with reading(path):
            return _ID.pack(content_id(path)) + medium.probe(path)
    except VideoError as error:
        return error.reason


def _load(file: Path) -> dict[str, bytes]:
    try:
        with file.open("rb") as handle, np.load(handle) as arrays:
            paths = Packed(arrays["paths"], arrays["path_bounds"])
            records = Packed(arrays["records"], arrays["record_bounds"])
    except OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile:
        return {}  # absent or damaged; it is only a cache
    return dict(zip(map(os.fsdecode, paths.strings()), records.strings(), strict=True))


def _save(file: Path, records: dict[str, bytes]) -> None:
    paths, values = Packed.of([os.fsencode(path) for path in records]), Packed.of(list(records.values()))
    with replacing(file) as handle:
        np.savez(handle, paths=paths.data, path_bounds=paths.bounds, records=values.data, record_bounds=values.bounds)


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            yield
    except OSError as error:
        raise InputError(
            f"Cannot write the index in {file.parent} ({error.strerror}). "
            "Set PREDNEXT_CACHE to a folder that you can write to."
        ) from None
