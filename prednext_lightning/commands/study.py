"""`prednext study`: every row of a YAML grid, for every seed, each command once."""

import logging
import shlex
import signal
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, override

import yaml

from prednext_lightning.commands.arguments import config_path
from prednext_lightning.commands.report import report as write_report
from prednext_lightning.commands.run import PredNextCLI, run
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.report.manifest import MANIFEST, Manifest
from prednext_lightning.study.execution import execute
from prednext_lightning.study.file import Study, parse_layer, read_overlay, require_known
from prednext_lightning.study.identity import digest
from prednext_lightning.study.plan import Config, Job, Plan

log = logging.getLogger(__name__)


def study(
    files: list[str],
    root: dict[str, Path] | None = None,
    weights: dict[str, str] | None = None,
    options: str = "",
    rows: str = "",
    seeds: str = "",
    without: str = "",
    out: Path = Path("studies"),
    print_commands: bool = False,
    report: bool = True,
) -> Path:
    """Run a grid of trainings and their tests. What has finished is skipped, and the rest resumes.

    Args:
        files: The study, then any overlays. Each is a YAML file, or a shipped one such as table3 or laptop.
        root: Each data set's folder, as in --root.ucf101 DIR.
        weights: Other weights for a name that the study defines, as in --weights.imagenet FILE.
        options: More options for every command, in quotes, as in "--config one_gpu".
        rows: Only these rows, separated by commas. Case and punctuation do not matter, and * matches anything.
        seeds: These seeds in place of the study's, separated by commas.
        without: Leave out all that needs these data sets, separated by commas.
        out: Holds the runs. Studies with the same folder share the runs that they have in common.
        print_commands: Run nothing, and print a line for each unfinished job: its name, the job that it waits for
            or "-", and its command, separated by tabs.
        report: End by writing the study's report.

    Returns:
        The study's own folder, which `prednext report` takes.
    """
    paths = [config_path(str(file)) for file in files]
    roots = {name: shlex.join(["--data.root", str(Path(path).absolute())]) for name, path in (root or {}).items()}
    given = parse_layer({"data": roots, "weights": weights, "options": options}, "The command line")
    grid = Study.read(paths[0], [*map(read_overlay, paths[1:]), given])
    require_known(_split(without), grid.shared.data, "data set")

    out = Path(out).expanduser().resolve()
    plan = Plan(grid, out / "runs", _resolve)
    for seed in parse_layer({"seeds": _split(seeds)}, "--seeds").seeds or grid.seeds:
        for row in grid.pick(_split(rows)):
            plan.add(row, seed, _split(without))
    picked = list(plan.jobs.values())
    if not picked:
        raise InputError(f"These rows have nothing to run without {without}.")
    folder = out / "-".join(path.stem for path in paths)
    _record(plan, folder, _split(without))

    jobs = [job for job in picked if not job.is_finished()]
    log.info("%d of the %d jobs have finished.", len(picked) - len(jobs), len(picked))
    if print_commands:
        _print(jobs)
        return folder
    failures = execute(jobs, _run)
    if report and any(job.is_finished() for job in picked):
        write_report([folder], folder / "report")
    if failures:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        raise TrainingError(f"{len(failures)} of the jobs failed, and what builds on them did not run:{listed}")
    return folder


def _record(plan: Plan, folder: Path, without: list[str]) -> None:
    """Write the manifest. Rows and seeds that were picked in earlier calls stay in it, unless the study has changed."""
    definition = digest(asdict(plan.study), without)
    rows = {row.name: row for row in plan.study.rows}
    if (folder / MANIFEST).exists() and (earlier := Manifest.read(folder)).definition == definition:
        # Planned anew, so that seeds from before an edit to a config or a class are not averaged with later ones.
        for name, seed in sorted({each[:2] for each in earlier.entries} - {each[:2] for each in plan.entries}):
            plan.add(rows[name], seed, without)
    order = {name: place for place, name in enumerate(rows)}
    Manifest(definition, sorted(plan.entries, key=lambda entry: (order[entry.row], entry.seed))).write(folder)


def _print(jobs: Sequence[Job]) -> None:
    waiting = {job.key for job in jobs}
    for job in jobs:
        after = job.after.folder.name if job.after is not None and job.after.key in waiting else "-"
        print(job.folder.name, after, shlex.join(["prednext", *job.args]), sep="\t")


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _run(args: Sequence[str]) -> None:
    if run(args).trainer.received_sigterm:  # Lightning lets a test finish, and the study must not go on after it.
        raise SystemExit(128 + signal.SIGTERM)


def _resolve(args: Sequence[str]) -> Config:
    return _ParseOnly(args[0], [*args[1:], "--ckpt_path", "null"]).options


class _ParseOnly(PredNextCLI):
    """Checks options as `fit` and `test` do, and seeds and builds nothing."""

    @override
    def parse_arguments(self, parser: Any, args: Any) -> None:
        super().parse_arguments(parser, args)
        self.options = yaml.safe_load(parser.dump(self.config, skip_unset=False))
        self.config.seed_everything = False

    @override
    def instantiate_classes(self) -> None:
        pass
