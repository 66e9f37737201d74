"""Running a study's jobs on this machine, one after another."""

import logging
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.study.plan import Job

log = logging.getLogger(__name__)


def execute(jobs: Sequence[Job], run_here: Callable[[Sequence[str]], Any]) -> dict[str, str]:
    """Run the jobs, and return why each that failed did, by folder name. A failure stops only what builds on it.

    Args:
        jobs: The jobs, each after the one that it needs.
        run_here: Runs a command in this process.
    """
    for job in jobs:
        root = (job.config.get("data") or {}).get("init_args", {}).get("root")
        if root and not Path(root).expanduser().exists():
            raise InputError(f"{root} does not exist, and {job.folder.name} needs it. Nothing was started.")
    failures: dict[str, str] = {}
    blocked: set[str] = set()
    for number, job in enumerate(jobs, 1):
        if job.after is not None and job.after.key in blocked:
            blocked.add(job.key)
            continue
        log.info("\n== %d of %d: %s\n$ prednext %s", number, len(jobs), job.folder.name, shlex.join(job.args))
        try:
            _run_once(job, run_here)
        except (InputError, TrainingError) as error:
            log.error("%s failed: %s", job.folder.name, error)
            failures[job.folder.name] = str(error)
            blocked.add(job.key)
    return failures


def _run_once(job: Job, run_here: Callable[[Sequence[str]], Any]) -> None:
    job.folder.mkdir(parents=True, exist_ok=True)
    # Another study that shares this job may be running it. Then this one waits, and finds it finished.
    with FileLock(job.folder / ".lock"):
        if job.is_finished():
            return
        (run_here if _is_one_cpu_process(job.config["trainer"]) else _run_apart)(job.args)
        if not job.is_finished():
            raise TrainingError("It ended before its last step, or saved nothing. The next call continues it.")


def _is_one_cpu_process(trainer: dict[str, Any]) -> bool:
    """Several ranks start by repeating their process's command, and only a process's end frees all of a GPU."""
    on_cpu = trainer["accelerator"] == "cpu" or (trainer["accelerator"] == "auto" and not torch.cuda.device_count())
    return (
        on_cpu
        and str(trainer["devices"]) in ("auto", "1")
        and trainer["num_nodes"] == 1
        and trainer["strategy"] == "auto"
    )


def _run_apart(args: Sequence[str]) -> None:
    stops: list[int] = []
    with subprocess.Popen([sys.executable, "-m", "prednext_lightning", *args]) as child:

        def pass_on(number: int, frame: Any) -> None:
            stops.append(number)
            child.send_signal(number)

        before = signal.signal(signal.SIGTERM, pass_on)
        try:
            status = child.wait()
        finally:
            signal.signal(signal.SIGTERM, before)
    if stops or status == 128 + signal.SIGTERM:
        raise SystemExit(128 + signal.SIGTERM)
    if status:
        raise TrainingError(f"It exited with status {status}; its own message is above.")
