"""What each layer of neurons had come to at the end of a training."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from prednext_lightning.report.curves import Trained, band
from prednext_lightning.report.methods import without_twins
from prednext_lightning.report.parts import Estimate, Pens, Picture, Table, legend, panels


class Quantity(NamedTuple):
    """Something that is logged as `<column>/<layer>`, and how it is shown."""

    column: str
    title: str
    axis: str
    scale: float
    digits: int
    caption: str


FIRING_RATE = Quantity(
    "firing_rate", "firing rate (%)", "Spikes per neuron and step (%)", 100, 1, "on the last batch that was measured"
)
TAU_P = Quantity("tau_p", "learned τ_p", "Rate of the self-prediction", 1, 3, "after the last epoch")


def by_layer(
    name: str, title: str, methods: Sequence[Trained], pens: Pens, what: Quantity
) -> Iterator[Picture | Table]:
    """The last logged value of each layer."""
    methods, twins = without_twins(methods)
    values = {method.label: last for method in methods if (last := _last_values(method, what))}
    layers = list({layer: None for last in values.values() for layer in last})
    if not layers:
        return
    title = f"{title}: {what.title} by layer"
    figure, (panel,) = panels(title, 1, 1, 3.9)
    handles = {}
    for label, last in values.items():
        places = sorted(map(layers.index, last))
        by_seed = np.array([last[layers[place]] for place in places]).T
        handles[label] = band(panel, places, by_seed, pens(label), marked=True)
    size = np.clip(400 / len(layers), 5, 10)
    panel.set_xticks(range(len(layers)), layers, rotation=40, ha="right", rotation_mode="anchor", fontsize=size)
    panel.set(ylabel=what.axis, ylim=(0, 1 if what is TAU_P else None))
    panel.grid()
    legend(figure, handles)
    logs = (log for each in methods for run in each.runs for key, log in run.metrics.items() if _is_of(key, what))
    steps = sorted({max(log) + 1 for log in logs})  # counted from 1, as on the curves
    when = f"step {steps[0]}" if len(steps) == 1 else f"steps {steps[0]} to {steps[-1]}"
    yield Picture(name, title, figure, f"From input to output, {what.caption}: {when}.{twins}")

    rows: list[Any] = [
        [layer, *(Estimate.of(each.get(layer, []), what.digits) for each in values.values())] for layer in layers
    ]
    yield Table(name, title, ["Layer", *values], rows, folded=True)


def _last_values(method: Trained, what: Quantity) -> dict[str, list[float]]:
    logs = [run.metrics for run in method.runs]
    columns = [column for column in logs[0] if _is_of(column, what) and all(column in log for log in logs)]
    return {
        column.partition("/")[2]: [what.scale * log[column][max(log[column])] for log in logs] for column in columns
    }


def _is_of(column: str, what: Quantity) -> bool:
    return column.startswith(f"{what.column}/")
