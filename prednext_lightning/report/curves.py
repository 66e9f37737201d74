"""What trainings logged: curves over time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from prednext_lightning.report.methods import Method, has_spread, mean_and_spread, without_twins
from prednext_lightning.report.parts import Pens, Picture, legend, panels
from prednext_lightning.report.runs import Training
from prednext_lightning.report.settings import is_control

type Trained = Method[Training]

# Each column of metrics.csv that is drawn, with its title and its scale.
_CURVES = {
    "loss": ("Loss", 1),
    "objective_loss": ("The objective's own loss", 1),
    "knn_top1": ("kNN top-1 (%)", 100),
    "knn_top5": ("kNN top-5 (%)", 100),
    "train_top1_epoch": ("Training top-1 (%)", 100),
    "val_top1": ("Validation top-1 (%)", 100),
    "test_top1": ("Test top-1 (%)", 100),
    "return": ("Return", 1),
    "critic_loss": ("Critics' loss", 1),
    "proxy_loss": ("Proxy's loss", 1),
    "consistency_error": ("Consistency error", 1),
    "embedding_spread": ("Embedding spread", 1),
    "effective_rank": ("Effective rank", 1),
    "firing_rate": ("Firing rate (%)", 100),
}
_MAX_POINTS = 200


def curves(name: str, title: str, methods: Sequence[Trained], pens: Pens) -> Iterator[Picture]:
    """One panel for each thing that was logged, and one line for each method."""
    methods, twins = without_twins(methods)
    lines = {
        column: {method.label: line for method in methods if (line := mean_curve(method, column)) is not None}
        for column in _CURVES
    }
    if all(run.metrics.get("loss") == run.metrics.get("objective_loss") for each in methods for run in each.runs):
        del lines["objective_loss"]
    lines = {column: by_method for column, by_method in lines.items() if by_method}
    if not lines:
        return
    rates = {method.label: _epochs_per_step(method) for method in methods}
    in_epochs = all(rates.values()) and not is_control(methods[0].steps[-1])
    columns = 4 if len(lines) in (7, 8) else 2 if len(lines) == 4 else 3
    figure, axes = panels(title, len(lines), columns, 2.7)
    handles = {}
    for panel, (column, by_method) in zip(axes, lines.items(), strict=True):
        for label, (steps, values) in by_method.items():
            x = (steps + 1) * (rates[label] if in_epochs else 1)
            handles[label] = band(panel, x, _CURVES[column][1] * values, pens(label), marked=len(x) <= 12)
        panel.set(title=_CURVES[column][0], xlabel="Epoch" if in_epochs else "Optimiser step")
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.grid()
    end = max(panel.get_xlim()[1] for panel in axes)
    for panel in axes:
        panel.set_xlim(0, end)
    legend(figure, handles)
    caption = (
        "Lines are means over runs, and bands one standard deviation."
        if has_spread(methods)
        else "Each line is one run."
    )
    yield Picture(name, title, figure, caption + " Different losses are not on one scale." * (len(methods) > 1) + twins)


def mean_curve(method: Trained, column: str, points: float = _MAX_POINTS) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The steps `[N]` that all seeds logged, and their values `[seeds, N]`, averaged in bins if there are more."""
    # A short run may log more epochs than steps.
    logs = [max(run.metrics.get(column, {}), run.metrics.get(f"{column}_epoch", {}), key=len) for run in method.runs]
    if method.runs[0].fold is not None and all(logs):  # Folds differ in length, so each is stretched to the first's.
        own = np.array(sorted(logs[0]))
        stretched = ((np.array(sorted(log)) + 1.0, [log[step] for step in sorted(log)]) for log in logs)
        logs = [dict(zip(own, np.interp((own + 1) / (own[-1] + 1), x / x[-1], y), strict=True)) for x, y in stretched]
    steps = sorted(set.intersection(*map(set, logs)))
    if not steps:
        return None
    table = np.array([steps, *([log[step] for step in steps] for log in logs)])
    if len(steps) > points:
        table = np.stack([part.mean(axis=1) for part in np.array_split(table, int(points), axis=1)], axis=1)
    return table[0], table[1:]


def _epochs_per_step(method: Trained) -> float:
    training = method.steps[-1]
    return training.get("epochs", 0) / (training.get("steps") or 1)


def band(panel: Axes, x: ArrayLike, by_seed: NDArray[Any], pen: dict[str, Any], marked: bool) -> Any:
    """Draw the mean over seeds as a line, which is returned, in a band of one standard deviation."""
    mean, spread = mean_and_spread(by_seed)
    if spread is not None:
        panel.fill_between(x, mean - spread, mean + spread, color=pen["color"], alpha=0.16, linewidth=0)
    return panel.plot(x, mean, marker="o" if marked else "", markersize=4, **pen)[0]
