"""Which tables and figures a report has, and in what order."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from prednext_lightning.report import curves, features, scores
from prednext_lightning.report.methods import Method, grouped, methods_of
from prednext_lightning.report.parts import Pens, Picture, Table
from prednext_lightning.report.runs import Evaluation, Run, Training
from prednext_lightning.report.settings import with_data

Parts = Iterator[Table | Picture]


def sections(trainings: Sequence[Training], evaluations: Sequence[Evaluation], umap: bool) -> dict[str, Parts]:
    """Each heading with its parts. They are drawn as they are asked for, so only one figure is in memory."""
    pens = Pens()
    tested = _comparable(grouped(evaluations, _test_set))
    trained = _comparable(grouped(trainings, lambda run: (_training_title(run),)))
    # The paper draws the features of pretrained networks, which retrieval tests.
    retrieved = {title: methods for title, methods in tested.items() if "gallery_videos" in methods[0].steps[-1]}

    def each(kind: str, draw: Any, sets: dict[str, list[Method[Any]]], *more: Any) -> Parts:
        for title, methods in sets.items():
            yield from draw(f"{kind} {title}", title, methods, *more)

    return {
        "Results": each("results", scores.overall, tested, pens),
        "Training": each("curves", curves.curves, trained, pens),
        "Features over time": each("features", features.feature_maps, retrieved or tested, umap),
        "Nearest videos": each("nearest", features.nearest_videos, retrieved),
        "Firing rates": each("firing", curves.firing_rates, trained, pens),
        "Classes": each("classes", scores.by_class, tested, pens),
        "Runs": _run_table(tested | trained),
    }


def _comparable(groups: dict[tuple[Any, ...], list[Any]]) -> dict[str, list[Method[Any]]]:
    """The methods of each group, under the title that its key starts with. Titles that repeat are numbered."""
    titled = {}
    for title, keys in grouped(groups, lambda key: key[0]).items():
        for number, key in enumerate(keys, 1):
            titled[f"{title} (set {number})" if len(keys) > 1 else title] = methods_of(groups[key])
    return titled


def _test_set(run: Evaluation) -> tuple[Any, ...]:
    """Scores share a table only if they are of the same kind, on as many videos of the same classes."""
    test = run.steps[-1]
    kind = "Retrieval" if "gallery_videos" in test else "Classification"
    counts = sorted((name, each["videos"]) for name, each in run.results.get("per_class", {}).items())
    return with_data(kind, test), test.get("gallery_videos"), *counts


def _training_title(run: Training) -> str:
    step = run.steps[-1]
    if not step:
        return "Runs with no checkpoint"
    return with_data("Training with labels" if step["model"] == "Finetune" else "Pretraining", step)


def _run_table(sets: dict[str, list[Method[Run]]]) -> Parts:
    runs = [(title, method.label, run) for title, methods in sets.items() for method in methods for run in method.runs]
    top = os.path.commonpath([run.folder.parent for _, _, run in runs])
    rows: list[Any] = [
        [title, label, ", ".join(map(str, dict.fromkeys(run.seeds))), str(run.folder.relative_to(top))]
        for title, label, run in runs
    ]
    yield Table("runs", "The folder behind each figure", ["Task", "Method", "Seed", "Folder"], rows, folded=True)
