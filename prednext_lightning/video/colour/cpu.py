"""The colour kernel for the CPU. A frame goes through all its stages while it is in the cache."""

from typing import Any

import numpy as np
from torch import Tensor

from prednext_lightning.jit.numba_build import cached_jit
from prednext_lightning.jit.threads import launch, parts_for
from prednext_lightning.video.colour.stages import GREY, MEAN, STD


def fill(out: Tensor, pixels: Tensor, tables: Tensor) -> None:
    """As `apply.reference`."""
    constants = np.array([*GREY, 1 / 255, MEAN, 1 / STD], np.float32)
    arguments = out.flatten(3), pixels.flatten(3), tables, constants
    launch(_fill, pixels.shape[:3].numel(), parts_for(pixels.numel()), *arguments)


@cached_jit
def _fill(part: int, start: int, stop: int, out: Any, pixels: Any, tables: Any, constants: Any) -> None:
    _, views, frames, values = pixels.shape
    grey_r, grey_g, grey_b, to_unit, mean, over_std = constants
    zero, one, count = np.float32(0), np.float32(1), values // 3
    red, green, blue = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for item in range(start, stop):
        video, view, frame = item // (views * frames), item // frames % views, item % frames
        source, target = pixels[video, view, frame], out[view, frame, video]
        for i in range(count):
            red[i] = source[3 * i] * to_unit
            green[i] = source[3 * i + 1] * to_unit
            blue[i] = source[3 * i + 2] * to_unit
        for stage in tables[video, view]:
            rr, rg, rb, gr, gg, gb, br, bg, bb, offset = stage
            if offset != 0:
                total = 0.0
                for i in range(count):
                    total += grey_r * red[i] + grey_g * green[i] + grey_b * blue[i]
                offset *= np.float32(total / count)
            elif rr == one and gg == one and bb == one and rg == zero:  # an unused stage
                continue
            for i in range(count):
                r, g, b = red[i], green[i], blue[i]
                red[i] = min(max(rr * r + rg * g + rb * b + offset, zero), one)
                green[i] = min(max(gr * r + gg * g + gb * b + offset, zero), one)
                blue[i] = min(max(br * r + bg * g + bb * b + offset, zero), one)
        for i in range(count):
            target[3 * i] = (red[i] - mean) * over_std
            target[3 * i + 1] = (green[i] - mean) * over_std
            target[3 * i + 2] = (blue[i] - mean) * over_std
