"""A picture of training samples, made by the same code that feeds the network."""

import itertools
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from prednext_lightning.data.fonts import font_for, own_font
from prednext_lightning.data.index.table import Table
from prednext_lightning.data.loading.order import Draw
from prednext_lightning.data.recordings import RecordingDataModule
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.video.sampling import evenly

_VIDEOS, _FRAMES = 6, 5
_TILE, _GAP, _CAPTION = 112, 16, 26


def draw_clips(data: RecordingDataModule[Any], table: Table, classes: list[str]) -> Image.Image:
    """For a few videos, a row for each of two views: frames of the clip, then frames of its next clip."""
    samples, length = data.samples_of(table, ClipRequest(views=2, colour=True, next_clip_gap=0)), data.clip["frames"]
    videos = evenly(len(table), min(len(table), _VIDEOS)).tolist()
    steps = evenly(length, min(length, _FRAMES)).tolist()
    half, block = _FRAMES * _TILE + _GAP, _CAPTION + 2 * _TILE

    page = Image.new("RGB", (_GAP + 2 * half, _CAPTION + len(videos) * block + _GAP), "white")
    pen = ImageDraw.Draw(page)
    for side, title in enumerate(("Clip", "Next clip")):
        _write(pen, _GAP + side * half, 20, f"{title}: {len(steps)} of {length} frames, two views")
    for row, index in enumerate(videos):
        loaded = samples.__getitems__([Draw(index, seed=row)])
        top = _CAPTION + row * block
        caption = f"{[*classes, 'no label'][table.labels[index]]}: {Path(table.path(index)).name}"
        caption += " (it failed to decode)" if loaded["failed"][0] else ""
        _write(pen, _GAP, top + 20, caption)
        if loaded["failed"][0]:
            continue
        batch = data.finish_training_batch(loaded)
        for side, views in enumerate((batch["views"], batch["next_views"])):
            for view, frames in enumerate(views):
                for column, step in enumerate(steps):
                    corner = _GAP + side * half + column * _TILE, top + _CAPTION + view * _TILE
                    tile = Image.fromarray(data.picture(frames[step, 0]))
                    page.paste(tile.resize((_TILE - 2, _TILE - 2)), corner)
    return page


def _write(pen: ImageDraw.ImageDraw, left: float, baseline: int, text: str) -> None:
    """Each character in a font that has it, or else as its escape."""
    for found, characters in itertools.groupby(text, font_for):
        run = "".join(each if found else ascii(each)[1:-1] for each in characters)
        font = ImageFont.truetype(str((found or own_font()).fname), 14)
        pen.text((left, baseline), run, "black", font, anchor="ls")
        left += font.getlength(run)
