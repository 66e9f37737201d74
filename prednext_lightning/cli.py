"""The `prednext` command: it picks a subcommand, and reports errors in one line. Only the subcommand loads torch."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from prednext_lightning import __version__
from prednext_lightning.errors import InputError, TrainingError

COMMANDS = {
    "demo": "Pretrain, retrieve and fine-tune on generated videos, in a few minutes.",
    "fit": "Pretrain, fine-tune, or learn a control task.",
    "test": "Score a fine-tuned checkpoint or a policy, or any backbone by retrieval.",
    "study": "Run a grid of trainings and their tests, such as a table of either paper.",
    "report": "Write one HTML page of tables and figures from run folders.",
    "embed": "Write one feature per video of a folder to an .npz file.",
    "search": "Find the embedded videos or moments nearest to a query video.",
    "predict": "Label videos with a fine-tuned model, or say when each class occurs in them.",
    "export": "Write a model as safetensors, ONNX, NIR, or a folder to share.",
    "energy": "Estimate a backbone's operations and energy on your videos, layer by layer.",
    "check": "Count a data set's videos, name its bad files and draw sampled clips.",
    "doctor": "Check this machine: versions, devices, every kernel, decoding and speed.",
}
_LIGHTNING_COMMANDS = ("fit", "test")
# Lightning says these of every run, and none asks anything of the user.
_IDLE_WARNINGS = (
    ".*does not have many workers",
    ".*is smaller than the logging interval",
    ".*Total length of `.*` across ranks is zero",
    ".*but have no `validation_step`",
    ".*LeafSpec.*is deprecated",
)
_IDLE_NOTICES = ("Tip:", "TPU available", "to estimate number of stepping")


def main(args: Sequence[str] | None = None) -> None:
    """Run `prednext` with these arguments, or with the process's own."""
    words = list(sys.argv[1:] if args is None else args)
    command = _parser().parse_args(words[:1]).command
    _show_notices()
    load = _import_for_good if args is None else importlib.import_module
    try:
        if command in _LIGHTNING_COMMANDS:
            load("prednext_lightning.commands.run").run(words)
        else:
            function = getattr(load(f"prednext_lightning.commands.{command}"), command)
            load("prednext_lightning.commands.arguments").call(function, words[1:])
    except (InputError, TrainingError, OSError) as error:
        reason = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        print(f"prednext {command}: error: {reason}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


def _import_for_good(name: str) -> ModuleType:
    """The garbage collector would spend a quarter of the start-up on the libraries' objects, which never die."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # Or Triton reports its frozen objects as leaks.
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="prednext",
        description="Pretrain spiking neural networks on video without labels, fine-tune them and search with them.",
        epilog="`prednext COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _show_notices() -> None:
    """Print this package's notices, from the first rank only."""
    log = logging.getLogger("prednext_lightning")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
    rank = next((os.environ[name] for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID") if name in os.environ), "0")
    log.setLevel(logging.INFO if rank == "0" else logging.WARNING)

    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(_is_worth_saying)
    for message in _IDLE_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _is_worth_saying(record: logging.LogRecord) -> bool:
    return not any(text in record.getMessage() for text in _IDLE_NOTICES)
