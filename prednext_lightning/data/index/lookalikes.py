"""Files that show the same pictures in other bytes, as a copy does that was re-encoded or resized."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.data.index.cache import index_files
from prednext_lightning.data.listing.sources import leaders
from prednext_lightning.data.media import Medium

_NOISE = 3  # levels of 255 by which encoders differ, once a frame is shrunk to a few cells
_SHARE_OF_MOTION = 0.2
_ORDERS, _BITS, _NEIGHBOURS = 6, 48, 3


def lookalikes(root: Path, paths: Iterable[str], medium: Medium) -> dict[str, int]:
    """A number for each file that looks like another, which the two share."""
    found = index_files(root, paths, medium._replace(probe=medium.look, reader=f"{medium.reader}-looks")).found
    if len(found) < 2:
        return {}
    names = sorted(found)
    looks = np.frombuffer(b"".join(found[name][1] for name in names), np.uint8).reshape(len(names), -1, 8 * 8 * 3)
    return {names[row]: first for row, first in leaders(_alike(looks)).items()}


def _alike(looks: NDArray[np.uint8]) -> Iterator[tuple[int, int]]:
    """Pairs of `[N, frames, cells]` that differ far less than their frames do. A fixed camera alone makes no pair."""
    allowed = np.maximum(_NOISE, _SHARE_OF_MOTION * np.ptp(looks, axis=1).max(axis=1))
    flat = looks.reshape(len(looks), -1)
    few_cells = np.ascontiguousarray(flat[:, ::37])
    for order in _orders(flat):
        for distance in range(1, _NEIGHBOURS + 1):
            one, other = order[:-distance], order[distance:]
            for cells in few_cells, flat:
                gaps = (np.maximum(cells[one], cells[other]) - np.minimum(cells[one], cells[other])).max(axis=1)
                is_near = gaps <= np.minimum(allowed[one], allowed[other])
                one, other = one[is_near], other[is_near]
            yield from zip(one.tolist(), other.tolist(), strict=True)


def _orders(flat: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Orders in which similar rows are neighbours, so that no row is compared with all: by their sides of planes."""
    # Whole numbers and a hash keep the planes and the sums the same on any machine.
    noise = np.frombuffer(hashlib.shake_128().digest(flat.shape[1] * _ORDERS * _BITS), np.uint8)
    planes = np.where(noise < 128, 1, -1).astype(np.float32).reshape(flat.shape[1], -1)
    centre = flat.mean(axis=0).round().astype(np.float32)
    sides = ((rows - centre) @ planes > 0 for rows in np.array_split(flat, 1 + len(flat) // 8192))
    codes = np.concatenate([each.reshape(-1, _ORDERS, _BITS) @ (1 << np.arange(_BITS)) for each in sides])
    return codes.T.argsort(axis=1, kind="stable")
