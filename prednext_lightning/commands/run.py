"""`prednext fit` and `prednext test`: LightningCLI, with a checkpoint's model as the default of `--model`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning.pytorch as pl
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

import prednext_lightning
from prednext_lightning import specs
from prednext_lightning.commands.arguments import Parser, building, glance, with_config_paths
from prednext_lightning.commands.classes import class_of, joined, refuse_unknown
from prednext_lightning.errors import InputError
from prednext_lightning.files import write_keeping_earlier
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.running import Trainer
from prednext_lightning.running import folder as folders

_ROOT = "trainer.default_root_dir"


def run(args: Sequence[str]) -> PredNextCLI:
    """Run `fit` or `test`, as in `run(["fit", "--model", "SimCLR", ...])`. The result has `model` and `trainer`."""
    return PredNextCLI(args[0], with_config_paths(args[1:]))


class PredNextCLI(LightningCLI):
    """Puts what the checkpoints say in front of the user's options, so that the user's win."""

    def __init__(self, command: str, args: Sequence[str]) -> None:
        for name in prednext_lightning.__all__:
            getattr(prednext_lightning, name)  # The parser finds a class by its bare name once it is imported.
        self.command = command
        given = glance(args, ["ckpt_path", _ROOT, "model", "model.pretrained", "data", "model.env"])
        refuse_unknown(given["model"], "--model", pl.LightningModule)
        refuse_unknown(given["data"], "--data", pl.LightningDataModule)
        names = (str(given[key]) for key in ("model", "data", "model.env") if given[key])
        self._folder_name = "-".join(re.split(r"[./:]", name)[-1] for name in names)
        self.folder = Path(given[_ROOT]) if given[_ROOT] else self._earlier_folder(given)
        path = folders.resolve_checkpoint(self.folder or Path(), given["ckpt_path"], fitting=command == "fit")
        self.checkpoint = None if path is None else Checkpoint.read(path)
        args = joined(self._defaults(given), args)
        self._named_model = class_of(args, "model")
        super().__init__(
            args=[command, *args],
            trainer_class=Trainer,
            trainer_defaults={"enable_model_summary": False, **getattr(self._named_model, "trainer_defaults", {})},
            parser_class=_LightningParser,
            parser_kwargs={"prog": "prednext"},
            save_config_callback=_SaveConfig,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        return {self.command: LightningCLI.subcommands()[self.command] | {"weights_only"}}

    def _parse_ckpt_path(self) -> None:
        """Lightning would let the checkpoint's options overrule the user's here."""

    def before_instantiate_classes(self) -> None:
        if self.config[self.command].get("data") is None and not getattr(self._named_model, "makes_own_data", False):
            raise InputError("--data is missing. Name a data set and its folder: --data UCF101 --data.root DIR")

    @building()
    def instantiate_classes(self) -> None:
        if self.folder is None:
            # The other ranks write nothing, so any name serves them.
            is_first = getattr(rank_zero_only, "rank", 0) == 0
            self.folder = (folders.claim_folder if is_first else folders.default_folder)(self._folder_name)
        self.config[self.command][_ROOT] = str(self.folder)
        config = self.config.clone()
        if self.checkpoint is not None and config.get(key := f"{self.command}.model.init_args.pretrained"):
            config[key] = None  # It is read only when a fresh fit starts.
        self.config_init = self.parser.instantiate(config, instantiators=[(specs.construct, nn.Module, True)])
        self.datamodule = self._get(self.config_init, "data")
        self.model = self._get(self.config_init, "model")
        self.trainer = self.instantiate_trainer()

    def _earlier_folder(self, given: dict[str, Any]) -> Path | None:
        """The folder of the run that is continued or scored, if there is one."""
        if given["ckpt_path"] == "last":
            return folders.default_folder(self._folder_name, latest=True)
        scored = given["model.pretrained"] if self.command == "test" else None
        return folders.folder_of(given["ckpt_path"] or scored)

    def _defaults(self, given: dict[str, Any]) -> list[str]:
        model, pretrained = given["model"], given["model.pretrained"]
        if self.checkpoint is None:
            return _model_with(model, read_backbone(pretrained).spec) if model and pretrained else []
        training = (self.checkpoint.provenance.history or [{}])[-1]
        seed = ["--seed_everything", str(training.get("seed", 0))]
        started_from = training.get("model", {}).get("init_args", {}).get("pretrained")
        # A fit that names its model must name the same one again, or a baseline could continue another run.
        is_repeated = self.command == "fit" and model
        if (pretrained or is_repeated) and not _same_source(pretrained, started_from):
            raise InputError(
                f"The checkpoint holds all the weights, and its run started from {started_from or 'random ones'}, so "
                f"--model.pretrained {pretrained or 'null'} could not apply. Repeat that run's options or leave out "
                "--model; for a new run, leave out --ckpt_path."
            )
        if is_repeated:
            return seed + (_model_with(model, self.checkpoint.backbone_spec) if pretrained else [])
        return [*seed, "--model", _checked_json(self.checkpoint.model)]


class _LightningParser(Parser, LightningArgumentParser):
    pass


class _SaveConfig(SaveConfigCallback):
    """Writes `config_fit.yaml` or `config_test.yaml`, once the options have proved usable."""

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        pass

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.save_config(trainer, pl_module, "fit")

    def on_test_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.save_config(trainer, pl_module, "test")

    def save_config(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        if trainer.is_global_zero:
            text = self.parser.dump(self.config, skip_unset=False)
            write_keeping_earlier(Path(trainer.default_root_dir) / f"config_{stage}.yaml", text)


def _model_with(model: str, backbone: specs.Spec) -> list[str]:
    return ["--model", model, "--model.backbone", _checked_json(backbone)]


def _checked_json(spec: specs.Spec) -> str:
    specs.check(spec)
    return json.dumps(spec)


def _same_source(first: str | None, second: str | None) -> bool:
    return Path(first).resolve() == Path(second).resolve() if first and second else first == second
