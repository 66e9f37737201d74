"""The `prednext` command: it picks a subcommand, and reports errors in one line. Only the subcommand loads torch."""

import argparse
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from prednext_lightning import __version__
from prednext_lightning.errors import InputError, TrainingError

COMMANDS = {
    "demo": "Pretrain, retrieve and fine-tune on generated videos, in a few minutes.",
    "fit": "Pretrain or fine-tune a model.",
    "test": "Score a fine-tuned checkpoint, or any checkpoint by retrieval.",
    "check": "Count a data set's videos, name its bad files and draw sampled clips.",
}
_LIGHTNING_COMMANDS = ("fit", "test")


def main(args: Sequence[str] | None = None) -> None:
    """Run `prednext` with these arguments, or with the process's own."""
    args = list(sys.argv[1:] if args is None else args)
    command = _parser().parse_args(args[:1]).command
    _show_notices()
    try:
        if command in _LIGHTNING_COMMANDS:
            importlib.import_module("prednext_lightning.commands.run").run(args)
        else:
            function = getattr(importlib.import_module(f"prednext_lightning.commands.{command}"), command)
            importlib.import_module("prednext_lightning.commands.arguments").call(function, args[1:])
    except (InputError, TrainingError, OSError) as error:
        print(f"prednext {command}: error: {error}", file=sys.stderr)
        raise SystemExit(2 if isinstance(error, InputError) else 1) from None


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
    """Print this package's notices, from the first rank only, and warnings without their source lines."""
    log = logging.getLogger("prednext_lightning")
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
    rank = next((os.environ[name] for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID") if name in os.environ), "0")
    log.setLevel(logging.INFO if rank == "0" else logging.WARNING)

    def one_line(message: Warning | str, *details: Any, **more: Any) -> str:
        return f"warning: {message}\n"

    warnings.formatwarning = one_line  # type: ignore[assignment]
