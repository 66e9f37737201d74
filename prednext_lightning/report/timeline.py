"""The picture of timelines: a panel for each file, with a row for each class that occurs in it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from prednext_lightning.files import replacing
from prednext_lightning.report.lettering import make_legible
from prednext_lightning.report.methods import grouped
from prednext_lightning.report.parts import COLOURS, STYLE, WIDTH

_FILES, _CLASSES = 6, 30


def draw_timelines(segments: Sequence[Any], out: Path) -> str:
    """Draw the first few files' segments. Returns what the picture leaves out or abbreviates, if anything."""
    files = grouped(segments, lambda each: each.path)
    shown = {path: _longest_classes(own) for path, own in list(files.items())[:_FILES]}
    shades = ScalarMappable(
        Normalize(0, 100), LinearSegmentedColormap.from_list("", ["#dbe7f6", COLOURS[0], "#10294b"])
    )
    with matplotlib.style.context(["default", STYLE]):
        heights = [1 + 0.26 * len(rows) for rows in shown.values()]
        figure = Figure((WIDTH, 0.6 + sum(heights)), layout="constrained")
        axes = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
        for panel, (path, rows) in zip(axes, shown.items(), strict=True):
            for place, own in enumerate(rows.values()):
                colours = [shades.to_rgba(100 * each.confidence) for each in own]
                panel.broken_barh(
                    [(each.start, each.end - each.start) for each in own], (place - 0.4, 0.8), color=colours
                )
            end = files[path][-1].end
            unit, seconds = ("Minutes", 60) if end > 600 else ("Seconds", 1)
            panel.set_xticks(
                [seconds * each for each in MaxNLocator(steps=[1, 2, 5, 10]).tick_values(0, end / seconds)]
            )
            panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _, seconds=seconds: f"{x / seconds:g}"))
            panel.set_yticks(range(len(rows)), [name[:32] for name in rows])
            panel.set(title=Path(path).name[:90], xlabel=unit, xlim=(0, end), ylim=(len(rows) - 0.4, -0.6))
            panel.grid()
        figure.colorbar(shades, ax=axes, label="Confidence (%)", fraction=0.03, pad=0.02, aspect=6 * sum(heights))
        note = make_legible(figure)
        with replacing(out) as file:
            figure.savefig(file, format="png", dpi=130)
    if len(files) > _FILES or any(len({each.label for each in own}) > _CLASSES for own in files.values()):
        note += f" It shows the first {_FILES} files, and the {_CLASSES} longest classes of each."
    return note


def _longest_classes(segments: Sequence[Any]) -> dict[str, list[Any]]:
    """In the order in which they first occur."""
    classes = grouped(segments, lambda each: each.label)
    kept = sorted(classes, key=lambda name: sum(each.start - each.end for each in classes[name]))[:_CLASSES]
    return {name: own for name, own in classes.items() if name in kept}
