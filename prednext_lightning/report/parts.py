"""What a report is made of, and the look that its figures share."""

import math
import textwrap
from collections.abc import Sequence
from colorsys import hls_to_rgb
from dataclasses import dataclass
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from prednext_lightning.report.methods import mean_and_spread

INK, MUTED, RIGHT, WRONG = "#1d2330", "#667085", "#12876f", "#d1495b"
COLOURS = (
    *("#2463b0", "#e8791a", "#12876f", "#c7375f", "#7b5cc4", "#8a5a33", "#3fb4d8", "#b5a400", "#e883c0", "#667085"),
    *("#14254f", "#6cc644", "#7a1020", "#f7c531", "#c219d6", "#3d5a14", "#ff3b1f", "#a9b4f5", "#6fe0c4", "#d9b38c"),
)
STYLE = {
    "font.size": 11,
    "text.parse_math": False,  # A user's "$" stays text.
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#98a2b3",
    "axes.titlesize": 12,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "figure.titlesize": 14,
    "figure.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "grid.color": "#e8ebf0",
    "legend.frameon": False,
    "lines.linewidth": 2,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), "#98a2b3"),
}
WIDTH = 11.0  # inches; at this width the text reads on a slide
NAMED_CLASSES = 101  # more names than this do not fit along an axis


class Estimate(NamedTuple):
    """A table's cell: a number, with its standard deviation over seeds if there are several."""

    mean: float
    spread: float | None = None
    digits: int = 1

    @classmethod
    def of(cls, by_seed: Sequence[float], digits: int = 1) -> Estimate | None:
        """None if no seed has a value."""
        if not by_seed:
            return None
        mean, spread = mean_and_spread(by_seed)
        return cls(float(mean), None if spread is None else float(spread), digits)

    def __str__(self) -> str:
        return " ± ".join(f"{each:.{self.digits}f}" for each in (self.mean, self.spread) if each is not None)


@dataclass
class Table:
    """`name` is the stem of its files. With `folded`, the page shows it only on request."""

    name: str
    title: str
    header: list[str]
    rows: list[list[str | int | Estimate | None]]
    caption: str = ""
    folded: bool = False


@dataclass
class Picture:
    """`name` is the stem of its files."""

    name: str
    title: str
    figure: Figure
    caption: str


class Pens:
    """Gives each label a colour of its own and one kind of line throughout a report."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, label: str) -> dict[str, Any]:
        number = self._numbers.setdefault(label, len(self._numbers))
        # Past the palette, hues step by the golden angle, so none comes again. Dark and light take turns.
        spare = to_hex(hls_to_rgb(number * 0.381966 % 1, (0.5, 0.27, 0.7)[number % 3], 0.62))
        colour = COLOURS[number] if number < len(COLOURS) else spare
        return {"color": colour, "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def panels(title: str, count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A titled figure with `count` panels, each `height` inches high."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH, 0.5 + rows * height), layout="constrained")
    figure.suptitle(wrapped(title, 90), x=0.007, ha="left")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(figure: Figure, handles: dict[str, Any]) -> None:
    """One legend under all panels. The figure grows to make room for it."""
    columns = max(1, min(6, 115 // (max(map(len, handles)) + 7)))
    inches = 0.15 + 0.25 * math.ceil(len(handles) / columns)
    figure.set_figheight(figure.get_figheight() + inches)
    box = figure.legend(handles.values(), ["x"] * len(handles), loc="outside lower center", ncols=columns)
    for text, label in zip(box.get_texts(), handles, strict=True):
        text.set_text(label)  # Only now, since matplotlib hides a label that starts with an underscore.


def class_ticks(axis: Axis, classes: Sequence[str], size: float, angle: float = 0) -> None:
    """Name the classes along an axis, at `angle` unless the names are as short as digits."""
    names = [each[:28] for each in classes]
    angle = angle if max(map(len, names)) > 2 else 0
    slant: dict[str, Any] = {"ha": "right", "rotation_mode": "anchor"} if 0 < angle < 90 else {}
    axis.set_ticks(range(len(names)), names, fontsize=size, rotation=angle, **slant)


def wrapped(text: str, width: int) -> str:
    """On at most two lines."""
    return textwrap.fill(text, width, max_lines=2, placeholder="…")
