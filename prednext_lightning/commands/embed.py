"""`prednext embed`: one feature per video, or per window of one."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from prednext_lightning import distributed
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.sets.every_file import EveryFile
from prednext_lightning.errors import InputError
from prednext_lightning.files import refuse_overwrite, replacing
from prednext_lightning.formats.embeddings import Embeddings
from prednext_lightning.formats.journal import Journal, Key
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.metrics.neighbours import video_feature
from prednext_lightning.running.inference import Inferred, infer, open_files
from prednext_lightning.tasks.retrieval import Retrieval

log = logging.getLogger(__name__)


def embed(
    checkpoint: str | Path,
    videos: Path,
    out: Path = Path("embeddings.npz"),
    clips: int | None = None,
    batch_size: int = 32,
    num_workers: int | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    overwrite: bool = False,
    window: float | None = None,
) -> Embeddings:
    """Write the feature that retrieval uses for each video to an .npz file. Run again, it does only what is new.

    Args:
        checkpoint: Any checkpoint, exported weights, or a shared folder or its hub name, whose clip settings apply. A
            ReLU ResNet, such as timm/resnet18.tv_in1k, is converted on these videos.
        videos: A video, a folder of them, or a CSV file of paths with any starts and ends. Unreadable ones are named
            and left out. For a model that was trained on images or on events, they are those.
        out: The file to write, or to bring up to date.
        clips: Evenly spaced clips of each video, whose features are averaged. Unset, it is 10, or 1 for a window.
        batch_size: Clips in a batch, over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        accelerator: As Lightning's: "cpu", "gpu" or "auto".
        devices: The number of ranks.
        overwrite: Start afresh, whatever `out` holds.
        window: Store a feature for each stretch of this many seconds, so that `search` can answer with a time.
    """
    refuse_overwrite(out := Path(out), overwrite=True)
    weights = read_backbone(checkpoint).fingerprint()
    stored = _stored(out, weights, clips, window) if out.exists() and not overwrite else None
    if stored is not None:
        clips, window = stored.clips, stored.window
    model = Retrieval(pretrained=checkpoint, clips=(10 if window is None else 1) if clips is None else clips)
    if stored is not None and stored.calibration is not None:
        model.convert_as_before(from_numpy(stored.calibration))
    clip = stored.clip if stored else model.provenance.clip
    data = open_files(videos, clip, window, batch_size=batch_size, num_workers=num_workers)
    progress = _Progress(out, model, data, stored, [weights, model.clips])
    request, width = ClipRequest(test_clips=model.clips, clip=clip), model.backbone.out_features
    found = infer(model, video_feature, width, data, request, progress, accelerator=accelerator, devices=devices)

    paths, left_out = np.array(found.paths, str), np.array(found.left_out, str)
    embeddings = Embeddings(
        found.rows.numpy(), paths, left_out, weights, model.clips, found.clip, progress.calibration, found.ranges,
        found.contents, window,
    )  # fmt: skip
    if stored is not None:
        embeddings = embeddings.with_rows_of(stored, _untouched(found, data.root))
    if distributed.rank() == 0:
        with replacing(out) as file:
            embeddings.write(file)
        progress.journal.remove(None if overwrite else set(_keys(embeddings.contents, embeddings.ranges)))
        counts = len(embeddings.paths), "windows" if window else data.medium.plural, progress.new, len(found.left_out)
        log.info("Wrote %s: %d %s, of which %d are new, without %d that could not be read.", out, *counts)
    return embeddings


def _stored(out: Path, weights: str, clips: int | None, window: float | None) -> Embeddings:
    cure = "Give another --out, or pass --overwrite true."
    try:
        stored = Embeddings.read(out)
    except InputError as error:
        raise InputError(f"{out} exists, and cannot be brought up to date: {error} {cure}") from None
    for name, given, own in (
        ("weights", weights, stored.weights),
        ("clips", clips, stored.clips),
        ("windows", window, stored.window),
    ):
        if given not in (None, own):
            raise InputError(f"{out} exists, and was made with other {name}. {cure}")
    return stored


def _untouched(found: Inferred, root: Path) -> Callable[[str], bool]:
    """Tells the paths whose rows stay: all but those that were read now, and those that have left the folder."""
    read, unread = set(found.paths), set(found.left_out)

    def stays(path: str) -> bool:
        path = os.path.normpath(path)
        return path not in read and (path in unread or not path.startswith(f"{root}{os.sep}"))

    return stays


class _Progress:
    """The rows that an earlier run has computed, whether it finished or not."""

    def __init__(self, out: Path, model: Retrieval, data: EveryFile, stored: Embeddings | None, settings: list) -> None:
        self.out, self.model, self.data, self.stored, self.settings = out, model, data, stored, settings

    def known(self) -> dict[int, NDArray[np.float32]]:
        found, stored, table = self.model.calibration, self.stored, self.data.table("test")
        self.calibration = found.table.numpy() if found else stored.calibration if stored else None
        digest = hashlib.sha256(json.dumps([self.settings, self.data.clip]).encode())
        digest.update(b"" if self.calibration is None else self.calibration.tobytes())
        self.journal = Journal(self.out, digest.hexdigest()[:16], self.model.backbone.out_features)
        rows = self.journal.read()
        if stored is not None:
            rows |= dict(zip(_keys(stored.contents, stored.ranges), stored.features, strict=True))
        self.keys = _keys(table.contents, table.ranges)
        known = {index: rows[key] for index, key in enumerate(self.keys) if key in rows}
        self.new = len(table) - len(known)
        return known

    def add(self, index: Sequence[int], rows: Tensor) -> None:
        self.journal.add(distributed.rank(), [self.keys[each] for each in index], rows.cpu().numpy())


def _keys(contents: NDArray[np.int64], ranges: NDArray[np.float64]) -> list[Key]:
    return list(zip(contents.tolist(), *ranges.T.tolist(), strict=True))
