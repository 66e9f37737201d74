"""Where the best method on a test set is wrong: which classes it confuses, and on which files it is surest."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from prednext_lightning.formats.run_files import WORST_MISTAKES
from prednext_lightning.report.parts import COLOURS, INK, NAMED_CLASSES, Estimate, Picture, Table, class_ticks, panels
from prednext_lightning.report.scores import Tested, best_first
from prednext_lightning.report.settings import medium

_NUMBERED_CLASSES = 25


def mistakes(name: str, title: str, methods: Sequence[Tested]) -> Iterator[Table | Picture]:
    """The confusion matrix and the worst mistakes, over all of that method's seeds and folds."""
    method = next((each for each in best_first(methods) if all("confusion" in run.results for run in each.runs)), None)
    if method is None:
        return
    counts: Counter[tuple[str, str]] = Counter()
    for run in method.runs:
        counts.update({(truth, guess): count for truth, guess, count in run.results["confusion"]})
    plural = medium(method.steps[-1])
    runs = f", summed over {len(method.runs)} runs" * (len(method.runs) > 1)
    yield _matrix(name, f"{title}: {method.label}", counts, f"Numbers count {plural}{runs}.")

    worst = sorted((each for run in method.runs for each in run.results["worst"]), key=lambda each: -each["confidence"])
    surest = {each["path"]: each for each in reversed(worst)}
    rows: list = [
        [each["path"], each["truth"], each["guess"], Estimate(100 * each["confidence"])]
        for each in worst
        if surest[each["path"]] is each
    ]
    if rows:
        is_retrieval = "gallery_videos" in method.steps[-1]
        header = ["File", "Truth", *(["Nearest", "Similarity"] if is_retrieval else ["Guess", "Confidence"])]
        caption = f"The mistakes of highest {header[-1].lower()}, in percent; wrong labels tend to show here. "
        caption += "Each test's predictions.csv has every file."
        yield Table(
            f"worst {name}", f"{title}: the worst mistakes of {method.label}", header, rows[:WORST_MISTAKES], caption
        )


def _matrix(name: str, title: str, counts: Counter[tuple[str, str]], note: str) -> Picture:
    places = {each: place for place, each in enumerate(sorted({each for pair in counts for each in pair}))}
    matrix, size = np.zeros((len(places), len(places))), len(places)
    for (truth, guess), count in counts.items():
        matrix[places[truth], places[guess]] = count
    shares = 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    figure, (panel,) = panels(title, 1, 1, float(np.clip(3 + 0.3 * size, 4, 10)))
    shades = LinearSegmentedColormap.from_list("", ["white", COLOURS[0]])
    image = panel.imshow(shares, shades, vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(image, ax=panel, label="Share of the true class (%)", shrink=0.6)
    panel.set(xlabel="Guess", ylabel="Truth")
    if size <= NAMED_CLASSES:
        points = float(np.clip(520 / size, 5, 11))
        class_ticks(panel.xaxis, list(places), points, angle=90)
        class_ticks(panel.yaxis, list(places), points)
    for row, column in np.argwhere(matrix) if size <= _NUMBERED_CLASSES else ():
        colour = "white" if shares[row, column] > 55 else INK
        panel.text(column, row, f"{matrix[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=9)
    return Picture(name, title, figure, "Each row is a true class. " + note * (size <= _NUMBERED_CLASSES))
