"""Runs that differ only in their seeds and folds are one method. Each gets a label that tells it from the others."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prednext_lightning.report.runs import Run
from prednext_lightning.report.settings import Settings

# Much else follows from these, so they say best how two methods differ.
_TELLING = ("data.name", "weights", "model.backbone", "model.backbone.neuron", "epochs")


@dataclass
class Method[R: Run]:
    """One run for each seed and fold."""

    label: str
    runs: list[R]

    @property
    def steps(self) -> list[Settings]:
        """The settings that its runs share."""
        return self.runs[0].steps


def methods_of[R: Run](runs: Iterable[R]) -> list[Method[R]]:
    """Group runs, in the order in which they come."""
    methods = []
    for alike in grouped(runs, lambda run: json.dumps([run.name, run.steps], sort_keys=True)).values():
        # With one seed twice, something unrecorded differs, such as a class's code. That is no spread over seeds.
        repeats = len({(run.seeds, run.fold) for run in alike}) < len(alike)
        parts = grouped(alike, lambda run: run.origin).values() if repeats else [alike]
        methods += [Method(part[0].name, part) for part in parts]
    for namesakes in grouped(methods, lambda method: method.label).values():
        _tell_apart(namesakes)
    return methods


def has_spread(methods: Iterable[Method[Any]]) -> bool:
    """Whether any method has several runs."""
    return any(len(method.runs) > 1 for method in methods)


def without_twins[R: Run](methods: Iterable[Method[R]]) -> tuple[list[Method[R]], str]:
    """Rows that share their runs would hide each other's lines. Returns one of each, and a note of the rest."""
    kept, note = [], ""
    for twins in grouped(methods, lambda method: frozenset(run.folder for run in method.runs)).values():
        first, *others = sorted(twins, key=lambda method: len(method.label))
        kept.append(first)
        if others:
            note += f" “{first.label}” is also the training of {', '.join(f'“{each.label}”' for each in others)}."
    return kept, note


def grouped(items: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Any, list[Any]]:
    """The items by key, each key where it first comes."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def mean_and_spread(by_seed: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    """The mean over the first axis, and the sample standard deviation, which one seed does not have."""
    values = np.asarray(by_seed, dtype=np.float64)
    return values.mean(axis=0), values.std(axis=0, ddof=1) if len(values) > 1 else None


def shown(value: Any) -> str:
    """A setting's value as a reader would write it."""
    return f"{value:.10g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


def _tell_apart(methods: Sequence[Method[Any]]) -> None:
    """Add to the labels the few settings that are needed to tell the methods apart."""
    settings = [_by_stage(method) for method in methods]
    keys = sorted({key: None for each in settings for key in each}, key=lambda key: key[1] not in _TELLING)
    notes: list[list[str]] = [[] for _ in methods]
    marks: list[tuple[str, ...]] = [() for _ in methods]
    for key in [*keys, ("", "folder"), ("", "path")]:
        if key[1] in ("folder", "path"):
            origins = (method.runs[0].origin for method in methods)
            values = [origin.name if key[1] == "folder" else str(origin) for origin in origins]
        else:
            values = [shown(each.get(key, "")) for each in settings]
        finer = [(*mark, value) for mark, value in zip(marks, values, strict=True)]
        if len(set(finer)) == len(set(marks)):
            continue
        marks = finer
        usual, count = Counter(values).most_common(1)[0]
        for note, value in zip(notes, values, strict=True):
            if value and not (value == usual and count > len(values) / 2):
                note.append(_note(*key, value))
    for method, note in zip(methods, notes, strict=True):
        method.label += f" ({', '.join(note)})" if note else ""


def _by_stage(method: Method[Any]) -> dict[tuple[str, str], Any]:
    """All settings in one dictionary. A stage is named only where it is not the first."""
    settings: dict[tuple[str, str], Any] = {}
    trainings = [step for step in method.steps if "weights" not in step]
    for step in method.steps:
        stage = "" if "weights" in step or step is trainings[0] else "then" if "lr" in step else "tested with"
        settings |= {(stage, name): value for name, value in step.items()}
    return settings


def _note(stage: str, name: str, value: str) -> str:
    words = {"data.name": "on", "weights": "from", "folder": "in", "path": "in"}
    return f"{stage} {words.get(name, name.rpartition('.')[2])} {value}".strip()
