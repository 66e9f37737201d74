"""From rows and seeds to jobs. A job is one command with a folder of its own, and serves every row that needs it."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.run_files import LAST, RESULTS
from prednext_lightning.formats.sources import is_available
from prednext_lightning.report.manifest import Entry
from prednext_lightning.report.runs import has_run_its_length
from prednext_lightning.study.file import Row, Study, slug
from prednext_lightning.study.identity import deciding_settings, digest

type Config = dict[str, Any]

_STAGES = {  # each one's command, and the model that it takes unless told otherwise
    "pretrain": ("fit", []),
    "finetune": ("fit", ["--model", "Finetune"]),
    "test": ("test", []),
    "retrieve": ("test", ["--model", "Retrieval"]),
    "control": ("fit", ["--model", "TD3"]),
}
_DEFAULT_BACKBONE = "prednext_lightning.backbones.SEWResNet"


@dataclass(frozen=True)
class Job:
    """One `prednext fit` or `prednext test`.

    Attributes:
        key: Stands for all that decides its numbers, the job before it included.
        folder: Where it writes. The name ends in `key`.
        args: What follows `prednext`.
        config: Its options with all defaults filled in.
        after: The job whose checkpoint it needs.
    """

    key: str
    folder: Path
    args: list[str]
    config: Config
    after: Job | None

    def is_finished(self) -> bool:
        """Whether its folder says so, whoever ran it."""
        if self.args[0] == "test":
            return (self.folder / RESULTS).exists()
        if not (self.folder / LAST).exists():
            return False
        checkpoint = Checkpoint.read(self.folder / LAST)
        progress, epochs = checkpoint.progress, checkpoint.provenance.history[-1]["epochs"]
        least = {name: self.config["trainer"][f"min_{name}"] or 0 for name in ("epochs", "steps")}
        if progress.get("stopped_early") and epochs >= least["epochs"] and progress["step"] >= least["steps"]:
            return True
        return has_run_its_length(checkpoint)


class Plan:
    """The jobs of a study, in an order in which they can run. Every command is checked as it is added.

    Args:
        study: The rows and their options.
        runs: The folder that holds a folder for each job, also those of other studies.
        resolve: Parses a command's options and fills in the defaults.

    Attributes:
        jobs: By their keys.
        entries: Which row and seed each job's folder serves, as an ordered set.
    """

    def __init__(self, study: Study, runs: Path, resolve: Callable[[Sequence[str]], Config]) -> None:
        self.study, self.runs, self.resolve = study, runs, resolve
        self.jobs: dict[str, Job] = {}
        self.entries: dict[Entry, None] = {}
        self._earlier = {folder.name.rpartition("-")[2]: folder for folder in sorted(runs.glob("*"))}
        self._resolved: dict[tuple[str, ...], tuple[Config, Any]] = {}

    def add(self, row: Row, seed: int, without: Collection[str] = ()) -> None:
        """Add a row's chain for one seed, less all that needs one of the data sets `without`."""
        if row.pretrain_on in without:
            return
        scored = {*row.retrieve_on, *row.finetune_on}
        for fold in self.study.folds:
            job = partial(self._job, row, seed, fold)
            # Pretraining leaves a fold out only of data that is scored.
            first = job if row.pretrain_on in scored else partial(self._job, row, seed, None)
            pretraining = first("pretrain", row.pretrain_on, None) if row.pretrain_on else None
            for data in row.retrieve_on:
                if data not in without:
                    job("retrieve", data, pretraining)
            for data in row.finetune_on:
                if data not in without:
                    job("test", data, job("finetune", data, pretraining))
        for data in row.control_on:
            if data not in without:
                self._job(row, seed, None, "control", data, None)

    def _job(self, row: Row, seed: int, fold: int | None, stage: str, data: str, after: Job | None) -> Job:
        command, model = _STAGES[stage]
        options = self.study.words(row, data, ["options", stage] if after else ["options", "network", stage])
        if fold is not None:
            options += ["--data.folds", str(len(self.study.folds)), "--data.fold", str(fold)]
        weights = self.study.weights(row.start_from) if after is None and row.start_from is not None else None
        if weights is not None and not is_available(weights):
            raise InputError(f"Row {row.name!r} starts from {weights}, which is neither a file nor a hub name.")
        # The weights decide which network the options apply to.
        start = _inherited(stage, after) if weights is None else ["--model.pretrained", weights]
        try:
            config, settings = self._resolve(command, *model, *start, *options)
        except InputError as error:
            lacks_root = re.search(r"\broot\b.* required|required.*\broot\b", str(error))
            cure = f"give its folder as --root.{data} DIR, or leave it out with --without {data}."
            raise InputError(f"Row {row.name!r}, {stage} on {data}: {cure if lacks_root else error}") from None

        args = [command, *model, *options, "--seed_everything", str(seed)]
        source = None
        if after is not None:
            source = after.key
            args += ["--ckpt_path" if stage == "test" else "--model.pretrained", str(after.folder / LAST)]
        elif weights is not None:
            args += start
        if stage != "test":  # A config such as slurm's may set it, and retrieval has no run to continue.
            args += ["--ckpt_path", "last" if command == "fit" else "null"]

        key = digest(command, settings, seed, source)
        if key not in self.jobs:
            part = "" if fold is None else f"-fold{fold}"
            name = f"{slug(row.name)[:60]}-{stage}-{slug(data)[:30]}-seed{seed}{part}-{key}"
            folder = self._earlier.get(key, self.runs / name)
            self.jobs[key] = Job(key, folder, [*args, "--trainer.default_root_dir", str(folder)], config, after)
        self.entries[Entry(row.name, seed, self.jobs[key].folder, data)] = None
        return self.jobs[key]

    def _resolve(self, *args: str) -> tuple[Config, Any]:
        if args not in self._resolved:
            config = self.resolve(args)
            if config["trainer"].get("max_time"):
                raise InputError("--trainer.max_time would pass a half-trained model on. Stop a study with SIGTERM.")
            self._resolved[args] = config, deciding_settings(config)
        return self._resolved[args]


def _inherited(stage: str, after: Job | None) -> list[str]:
    """Options that stand in for what the command will read from a checkpoint that does not exist yet."""
    if after is None:
        return []
    model = after.config["model"]
    if stage == "test":
        given = {name: value for name, value in model["init_args"].items() if name != "pretrained"}
        options = ([f"--model.{name}", v if isinstance(v, str) else json.dumps(v)] for name, v in given.items())
        return ["--model", model["class_path"], *(word for option in options for word in option)]
    return ["--model.backbone", json.dumps(model["init_args"].get("backbone") or {"class_path": _DEFAULT_BACKBONE})]
