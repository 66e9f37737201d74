"""The colour kernel for GPUs. A program reads its frame twice, first for the mean that contrast needs."""

from typing import TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

from prednext_lightning.video.colour.stages import GREY, MEAN, STAGES, STD

Value: TypeAlias = tl.tensor  # noqa: UP040 (Triton refuses a `type` alias)

_GREY_R, _GREY_G, _GREY_B = map(tl.constexpr, GREY)
_MEAN, _STD, _STAGES, _BLOCK = map(tl.constexpr, (MEAN, STD, STAGES, 512))


def fill(out: Tensor, pixels: Tensor, tables: Tensor) -> None:
    """As `apply.reference`."""
    videos, views, frames, height, width, _ = pixels.shape
    with torch.cuda.device_of(pixels):
        _fill[(videos * views * frames,)](
            out, pixels, tables, videos, views, frames, height * width, enable_fp_fusion=True
        )


@triton.jit
def _fill(
    out: Value, pixels: Value, tables: Value, videos: Value, views: Value, frames: Value, count: tl.constexpr
) -> None:
    item = tl.program_id(0).to(tl.int64)
    clip = item // frames
    source = pixels + item * count * 3
    target = out + ((clip % views * frames + item % frames) * videos + clip // views) * count * 3
    table = tables + clip * _STAGES * 10

    total = tl.zeros([_BLOCK], tl.float32)
    for first in range(0, count, _BLOCK):
        i = first + tl.arange(0, _BLOCK)
        total += tl.where(i < count, _through_stages(source, i, count, table, 0.0)[3], 0.0)
    offset = tl.sum(total) / count
    for first in range(0, count, _BLOCK):
        i = first + tl.arange(0, _BLOCK)
        colours = _through_stages(source, i, count, table, offset)
        for channel in tl.static_range(3):
            tl.store(target + 3 * i + channel, (colours[channel] - _MEAN) / _STD, i < count)


@triton.jit
def _through_stages(source: Value, i: Value, count: Value, table: Value, offset: Value) -> Value:
    """The final r, g and b of pixels `i`, and their share of the `offset` of the one stage that has one."""
    r = tl.load(source + 3 * i, i < count, 0).to(tl.float32) / 255
    g = tl.load(source + 3 * i + 1, i < count, 0).to(tl.float32) / 255
    b = tl.load(source + 3 * i + 2, i < count, 0).to(tl.float32) / 255
    share = tl.zeros_like(r)
    for place in tl.static_range(_STAGES):
        stage = table + 10 * place
        weight = tl.load(stage + 9)
        share += weight * (_GREY_R * r + _GREY_G * g + _GREY_B * b)
        added = tl.where(weight != 0, offset, 0.0)
        r, g, b = _mix(stage, r, g, b, added), _mix(stage + 3, r, g, b, added), _mix(stage + 6, r, g, b, added)
    return r, g, b, share


@triton.jit
def _mix(row: Value, r: Value, g: Value, b: Value, offset: Value) -> Value:
    return tl.clamp(tl.load(row) * r + tl.load(row + 1) * g + tl.load(row + 2) * b + offset, 0.0, 1.0)
