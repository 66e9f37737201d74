"""When in a long recording each class occurs."""

import logging
import math
from collections.abc import Iterator
from copy import replace
from itertools import batched, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.sets.every_file import EveryFile
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.deploy.segments import Window, stretches
from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.formats.checkpoints import medium_of
from prednext_lightning.running.inference import infer, open_files
from prednext_lightning.running.trainer import Trainer
from prednext_lightning.tasks.finetune import Finetune
from prednext_lightning.video.colour import normalise
from prednext_lightning.video.container import STANDARD_INPUT
from prednext_lightning.video.sequential import clips_in_order

log = logging.getLogger(__name__)

_CLIPS_AT_ONCE = 8
_STEADINESS = 0.5  # seconds


class Segment(NamedTuple):
    """Seconds of a file that show one class, with that class's mean probability over them."""

    path: str
    start: float
    end: float
    label: str
    confidence: float


def segments(
    model: Finetune, files: Path, steadiness: float | None, window: float | None, accelerator: str
) -> Iterator[Segment]:
    """Those of a file, of each file in a folder, or of the standard input, each as soon as it is certain."""
    clip = model.provenance.clip or {}
    if (medium := medium_of(clip)) == "images":
        raise InputError("This model was trained on images, so it has no timeline.")
    if medium == "videos":
        if window is not None:
            raise InputError("--window is for event recordings. In a video, a window is one of the model's clips.")
        paths = _paths(files)
        source, is_alone = _of_videos(model, paths, accelerator), len(paths) == 1
    else:
        window = _event_window(clip, files, window)
        source, is_alone = _of_events(model, files, window, accelerator), False
    if steadiness is None:
        steadiness = min(_STEADINESS, (window or math.inf) / 2)
    for path, windows in source:
        try:
            for start, end, label, confidence in stretches(windows, steadiness):
                yield Segment(path, start, end, model.classes[label], confidence)
        except VideoError as error:
            if is_alone:
                raise
            log.warning("%s. Going on with the next file.", error)


def _paths(files: Path) -> list[str]:
    if str(files) == STANDARD_INPUT:
        return [STANDARD_INPUT]
    return [entry.path for entry in _whole_files(files).catalogue().splits["test"]]


def _whole_files(files: Path, clip: dict[str, Any] | None = None, window: float | None = None) -> EveryFile:
    data = open_files(files, clip, window)
    data.for_a_timeline = True
    return data


def _of_videos(model: Finetune, paths: list[str], accelerator: str) -> Iterator[tuple[str, Iterator[Window]]]:
    # A model that a user's own data module trained has no clip settings.
    clip, is_piped = replace(VideoDataModule.recipe.clip, **model.provenance.clip or {}), paths == [STANDARD_INPUT]
    # For its choice of device and precision. Its loop would need the number of clips before it starts.
    trainer = Trainer(logger=False, enable_checkpointing=False, monitors=False, accelerator=accelerator, devices=1)
    model.to(trainer.strategy.root_device).eval()

    def windows(path: str) -> Iterator[Window]:
        if Path(path).is_dir():
            raise VideoError(path, "a folder of frames has no times")
        clips = clips_in_order(path, clip)
        for batch in batched(clips, 1 if is_piped else _CLIPS_AT_ONCE, strict=False):
            pixels = torch.from_numpy(np.stack([each.pixels for each in batch])).to(model.device)
            with torch.inference_mode(), trainer.precision_plugin.forward_context():
                shares = model(normalise(pixels)).softmax(dim=-1).cpu().numpy()
            yield from (Window(each.start, each.end, own) for each, own in zip(batch, shares, strict=True))

    for path in paths:
        yield path, windows(path)


def _event_window(clip: dict[str, Any], files: Path, window: float | None) -> float:
    if str(files) == STANDARD_INPUT:
        raise InputError("Events are read from files, and not from the standard input.")
    if window is None and clip["frame_ms"] is None:
        raise InputError(
            "This model's clips have no fixed length. Give --window SECONDS: that of a training recording."
        )
    return clip["frames"] * clip["frame_ms"] / 1000 if window is None else window


def _of_events(model: Finetune, files: Path, window: float, accelerator: str) -> Iterator[tuple[str, Any]]:
    clip = model.provenance.clip
    data = _whole_files(files, clip, window)
    request = ClipRequest(test_clips=1, clip=clip)
    found = infer(model, model.probabilities, len(model.classes), data, request, accelerator=accelerator, devices=1)
    for path, group in groupby(range(len(found.paths)), found.paths.__getitem__):
        rows = list(group)
        starts, ends = found.ranges[rows].T.copy()
        # Where two windows overlap, each takes half. Where there were no events, a gap stays.
        overlaps, middles = starts[1:] <= ends[:-1], (starts[1:] + ends[:-1]) / 2
        starts[1:][overlaps] = ends[:-1][overlaps] = middles[overlaps]
        yield path, map(Window, starts.tolist(), ends.tolist(), found.rows[rows].numpy(), strict=True)
