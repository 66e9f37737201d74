"""A picture of training samples, made by the same code that feeds the network."""

import itertools
from pathlib import Path

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from prednext_lightning.data.fonts import font_for, own_font
from prednext_lightning.data.index.table import VideoTable
from prednext_lightning.data.loading.order import Draw
from prednext_lightning.data.loading.video_samples import TrainingClips
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.videos import VideoDataModule
from prednext_lightning.video.colour import MEAN, STD
from prednext_lightning.video.sampling import ClipSettings, evenly

_VIDEOS, _FRAMES = 6, 5
_TILE, _GAP, _CAPTION = 112, 16, 26


def draw_clips(data: VideoDataModule, table: VideoTable, classes: list[str]) -> Image.Image:
    """For a few videos, a row for each of two views: frames of the clip, then frames of its next clip."""
    clip, request = ClipSettings(**data.clip), ClipRequest(views=2, colour=True, next_clip_gap=0)
    samples = TrainingClips(table, clip, request, data.backend, data.augmentation, 1)
    videos = evenly(len(table), min(len(table), _VIDEOS)).tolist()
    steps = evenly(clip.frames, min(clip.frames, _FRAMES)).tolist()
    half, block = _FRAMES * _TILE + _GAP, _CAPTION + 2 * _TILE

    page = Image.new("RGB", (_GAP + 2 * half, _CAPTION + len(videos) * block + _GAP), "white")
    pen = ImageDraw.Draw(page)
    for side, title in enumerate(("Clip", "Next clip")):
        _write(pen, _GAP + side * half, 20, f"{title}: {len(steps)} of {clip.frames} frames, two views")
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
                    page.paste(_tile(frames[step, 0]), corner)
    return page


def _write(pen: ImageDraw.ImageDraw, left: float, baseline: int, text: str) -> None:
    """Each character in a font that has it, or else as its escape."""
    for found, characters in itertools.groupby(text, font_for):
        run = "".join(each if found else ascii(each)[1:-1] for each in characters)
        font = ImageFont.truetype(str((found or own_font()).fname), 14)
        pen.text((left, baseline), run, "black", font, anchor="ls")
        left += font.getlength(run)


def _tile(frame: Tensor) -> Image.Image:
    pixels = ((frame * STD + MEAN) * 255).round().clamp(0, 255).to(torch.uint8)
    return Image.fromarray(pixels.permute(1, 2, 0).numpy()).resize((_TILE - 2, _TILE - 2))
