"""Finding run folders, and reading the trainings and the tests in them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.run_files import LAST, METRICS, RESULTS, RESULTS_VERSION, logged_rows
from prednext_lightning.report.manifest import MANIFEST, Manifest, read_versioned
from prednext_lightning.report.settings import OWN_FILES, Settings, method_name, scoring_settings, training_settings


@dataclass
class Run:
    """What a training and a test have in common.

    Attributes:
        folder: Where it lies.
        origin: The folder of its study, or else its own.
        name: Its row in the study, or else its method.
        seeds: Those of all the trainings that its weights went through.
        steps: The settings of each of those trainings, and for a test last its own.
        fold: The part of a cross-validation that it scored or left out.
    """

    folder: Path
    origin: Path
    name: str
    seeds: tuple[int, ...]
    steps: list[Settings]
    fold: int | None = field(default=None, kw_only=True)


@dataclass
class Training(Run):
    """`metrics` holds each logged value by optimiser step."""

    metrics: dict[str, dict[int, float]]


@dataclass
class Evaluation(Run):
    """`results` is the content of its `results.json`."""

    results: dict[str, Any]


class _Place(NamedTuple):
    folder: Path
    origin: Path
    row: str | None = None
    seed: int | None = None
    data: str = ""


def read_runs(paths: Sequence[Path]) -> tuple[list[Training], list[Evaluation]]:
    """Everything in these run folders, studies, or folders of either."""
    places: dict[tuple[Path, str | None], _Place] = {}
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path} is not a folder. Give the folders of runs or studies.")
        found = [place for place in _find(path.resolve()) if _is_run(place.folder)]
        if not found:
            raise InputError(f"No run under {path} has written {METRICS} or {RESULTS} yet.")
        places |= {(place.folder, place.row): place for place in found}
    in_a_study = {folder for folder, row in places if row is not None}
    trainings, evaluations = [], []
    for place in places.values():
        if place.row is None and place.folder in in_a_study:
            continue
        tests = list(_evaluations(place))
        evaluations += tests
        if (place.folder / METRICS).exists():
            trainings.append(_training(place, tests))
    return trainings, evaluations


def has_run_its_length(checkpoint: Checkpoint) -> bool:
    """Whether a training has taken all the steps or epochs that it was given."""
    progress, epochs = checkpoint.progress, checkpoint.provenance.history[-1]["epochs"]
    return 0 <= progress["max_steps"] <= progress["step"] or 0 < (progress["max_epochs"] or 0) <= epochs


def _find(top: Path) -> Iterator[_Place]:
    for folder, children, files in top.walk():
        if MANIFEST in files:
            children.clear()
            yield from (
                _Place(each.folder, folder, each.row, each.seed, each.data) for each in Manifest.read(folder).entries
            )
        elif _is_run(folder):
            yield _Place(folder, folder)
        children.sort()
        if "runs" in children and any((folder / child / MANIFEST).exists() for child in children):
            children.remove("runs")  # It also keeps what earlier versions of these studies ran.


def _is_run(folder: Path) -> bool:
    return (folder / METRICS).is_file() or (folder / RESULTS).is_file()


def _evaluations(place: _Place) -> Iterator[Evaluation]:
    """The latest result of each different test in a folder."""
    numbers = (path.stem.partition(".")[2] for path in place.folder.glob("results.*.json"))
    earlier = [f"results.{number}.json" for number in sorted(filter(str.isdecimal, numbers), key=int, reverse=True)]
    seen = []
    for path in (place.folder / name for name in (RESULTS, *earlier)):
        if not path.exists():
            continue
        results = read_versioned(path, RESULTS_VERSION)
        if "history" not in results:
            raise InputError(f"{path} does not say how its model was trained. Run its test again.")
        name, seeds, steps = _describe(place, results["history"])
        steps.append(_named(scoring_settings(results), place))
        fold = results.get("data", {}).get("fold")
        if (seeds, fold, steps) not in seen:
            seen.append((seeds, fold, steps))
            yield Evaluation(place.folder, place.origin, name, seeds, steps, results, fold=fold)


def _training(place: _Place, tests: list[Evaluation]) -> Training:
    own_tests = [test for test in tests if Path(test.results["checkpoint"] or "").match(f"{place.folder.name}/{LAST}")]
    history: list[dict[str, Any]] | None
    mark = ""
    if (place.folder / LAST).exists():
        checkpoint = Checkpoint.read(place.folder / LAST)
        history = checkpoint.provenance.history
        mark = "" if checkpoint.progress.get("stopped_early") or has_run_its_length(checkpoint) else ", unfinished"
    else:  # The folder may have been copied without its checkpoint.
        history = own_tests[0].results["history"] if own_tests else None
    name, seeds, steps = (place.folder.name, (), [{}]) if history is None else _describe(place, history)
    fold = history[-1].get("data", {}).get("fold") if history else None
    steps = [*steps[:-1], *(_named(each, place) for each in steps[-1:])]
    metrics = _read_metrics(place.folder / METRICS)
    return Training(place.folder, place.origin, name + mark, seeds, steps, metrics, fold=fold)


def _named(step: Settings, place: _Place) -> Settings:
    """A user's own files take the name that the study has for them."""
    return step | {"data.name": place.data} if place.data and step.get("data.name") in OWN_FILES else step


def _describe(place: _Place, history: list[dict[str, Any]]) -> tuple[str, tuple[int, ...], list[Settings]]:
    steps = [training_settings(each) for each in history]
    seeds = [each["seed"] for each in history if "seed" in each] if place.seed is None else [place.seed]
    return place.row or method_name(steps), tuple(seeds), steps


def _read_metrics(path: Path) -> dict[str, dict[int, float]]:
    metrics: dict[str, dict[int, float]] = defaultdict(dict)
    try:
        for row in logged_rows(path):
            for name, value in row.items():
                if value:
                    metrics[name][int(row["step"])] = float(value)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not as prednext wrote it ({error}). Restore it, or move it away.") from None
    return dict(metrics)
