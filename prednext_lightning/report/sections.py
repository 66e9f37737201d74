"""Which tables and figures a report has, and in what order."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from prednext_lightning.report import control, curves, features, layers, mistakes, scores
from prednext_lightning.report.methods import Method, grouped, methods_of
from prednext_lightning.report.parts import Pens, Picture, Table
from prednext_lightning.report.runs import Evaluation, Run, Training
from prednext_lightning.report.settings import environment, is_control, medium, with_data

type Parts = Iterator[Table | Picture]


def sections(trainings: Sequence[Training], evaluations: Sequence[Evaluation], umap: bool) -> dict[str, Parts]:
    """Each heading with its parts. They are drawn as they are asked for, so only one figure is in memory."""
    pens = Pens()
    policies = [run for run in evaluations if is_control(run.steps[-1])]
    played = _comparable(grouped(policies, lambda run: (environment(run.steps[-1]),)))
    tested = _comparable(grouped((run for run in evaluations if not is_control(run.steps[-1])), _test_set))
    agents = [run for run in trainings if is_control(run.steps[-1])]
    trained = _comparable(grouped(trainings, lambda run: (_training_title(run),)))
    # The paper draws the features of pretrained networks, which retrieval tests.
    retrieved = {title: methods for title, methods in tested.items() if "gallery_videos" in methods[0].steps[-1]}

    def each(kind: str, draw: Any, sets: dict[str, list[Method[Any]]], *more: Any) -> Parts:
        for title, methods in sets.items():
            yield from draw(f"{kind} {title}", title, methods, *more)

    return {
        "Results": each("results", scores.overall, tested, pens),
        "Control": itertools.chain(control.across_environments(agents, pens), control.tested_policies(played)),
        "Training": each("curves", curves.curves, trained, pens),
        "Features over time": each("features", features.feature_maps, retrieved or tested, umap),
        "Nearest videos": each("nearest", features.nearest_videos, retrieved),
        "Firing rates": each("firing", layers.by_layer, trained, pens, layers.FIRING_RATE),
        "Self-prediction": each("tau_p", layers.by_layer, trained, pens, layers.TAU_P),
        "Classes": each("classes", scores.by_class, tested, pens),
        "Mistakes": each("confusion", mistakes.mistakes, tested),
        "Runs": _run_table(tested | played | trained),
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
    if "data.folds" in test:
        return f"{with_data(kind, test)}, {test['data.folds']} folds", test["data.share_seed"]
    counts = sorted((name, each["videos"]) for name, each in run.results.get("per_class", {}).items())
    return with_data(kind, test), test.get("gallery_videos"), *counts


def _training_title(run: Training) -> str:
    step = run.steps[-1]
    if not step:
        return "Runs with no checkpoint"
    if is_control(step):
        return f"Control in {environment(step)}"
    title = with_data("Training with labels" if step["model"] == "Finetune" else "Pretraining", step)
    if medium(step) != "images":
        return title
    # The paper's grid has 80 rows, which it draws by network and T.
    network = "-".join(str(step[name]) for name in ("model.backbone", "model.backbone.depth") if name in step)
    return f"{title}, {network}, T = {step['data.frames']}"


def _run_table(sets: dict[str, list[Method[Run]]]) -> Parts:
    runs = [(title, method.label, run) for title, methods in sets.items() for method in methods for run in method.runs]
    top = os.path.commonpath([run.folder.parent for _, _, run in runs])
    rows: list[Any] = [
        [
            title,
            label,
            ", ".join(map(str, dict.fromkeys(run.seeds))) + ("" if run.fold is None else f"; fold {run.fold}"),
            str(run.folder.relative_to(top)),
        ]
        for title, label, run in runs
    ]
    yield Table("runs", "The folder behind each figure", ["Task", "Method", "Seed", "Folder"], rows, folded=True)
