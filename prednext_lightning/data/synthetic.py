"""Small generated videos for the demo and the notebooks.

A class is a shape and a motion. Colours, background, place, size and speed vary freely, so raw pixels say little.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from prednext_lightning.files import replacing

type Image = NDArray[np.floating]

_SIZE = 48
_FRAMES = 16
_LUMA = np.array([0.299, 0.587, 0.114])


class _Class(NamedTuple):
    outline: Callable[[Image, Image], Image]  # signed distance from a figure that spans -1 to 1
    motion: tuple[float, float]  # its direction, rightward and downward


_CLASSES = {
    "disc_rising": _Class(lambda x, y: np.hypot(x, y) - 0.55, (0, -1)),
    "ring_falling": _Class(lambda x, y: abs(np.hypot(x, y) - 0.85) - 0.2, (0, 1)),
    "post_going_right": _Class(lambda x, y: np.maximum(abs(x) - 0.3, abs(y) - 1.1), (1, 0)),
    "beam_going_left": _Class(lambda x, y: np.maximum(abs(y) - 0.3, abs(x) - 1.1), (-1, 0)),
    "cross_sinking": _Class(lambda x, y: np.maximum(abs(abs(x) - abs(y)) - 0.25, abs(x) - 1), (0.7, 0.7)),
    "gate_climbing": _Class(lambda x, y: np.maximum(abs(abs(x) - 0.8) - 0.22, abs(y) - 1.1), (-0.7, -0.7)),
}


def write_shapes(root: Path, train: int = 64, test: int = 32, seed: int = 0) -> None:
    """Write `train` and `test` H.264 videos of each of six classes, as `root/train/<class>/` and `root/test/...`."""
    rng = np.random.default_rng(seed)
    counts = {"train": train, "test": test}
    videos = [(split, name, number) for split in counts for name in _CLASSES for number in range(counts[split])]
    for split, name, number in tqdm(videos, "Writing videos", unit="video"):
        write_video(root / split / name / f"{number:03}.mp4", _draw(_CLASSES[name], rng))


def write_video(path: Path, frames: NDArray[np.uint8]) -> None:
    """Encode RGB frames `[N, H, W, 3]` as H.264."""
    with replacing(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "18", "preset": "ultrafast", "threads": "1"})
        stream.cctx.height, stream.cctx.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def _draw(kind: _Class, rng: np.random.Generator) -> NDArray[np.uint8]:
    time, rows, columns = np.ogrid[:_FRAMES, :_SIZE, :_SIZE]
    radius, travelled = rng.uniform(0.3, 0.38) * _SIZE, rng.uniform(0.3, 0.6) * (time - _FRAMES / 2)
    left, top = rng.uniform(0.39, 0.61, 2) * _SIZE
    x = (columns - left - travelled * kind.motion[0]) / radius
    y = (rows - top - travelled * kind.motion[1]) / radius
    coverage = np.clip(0.5 - kind.outline(x, y) * radius, 0, 1)[..., None]

    corners = rng.uniform(0, 1, (2, 3))
    while (corners @ _LUMA).max() > (figure := rng.uniform(0, 1, 3)) @ _LUMA - 0.25:
        corners = rng.uniform(0, 1, (2, 3))
    angle = rng.uniform(0, 2 * np.pi)
    blend = (0.5 + (np.cos(angle) * (columns - _SIZE / 2) + np.sin(angle) * (rows - _SIZE / 2)) / (1.5 * _SIZE))[
        ..., None
    ]
    background = corners[0] * blend + corners[1] * (1 - blend)
    return (255 * (background + coverage * (figure - background))).round().astype(np.uint8)
