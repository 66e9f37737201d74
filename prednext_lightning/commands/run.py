"""`prednext fit` and `prednext test`: LightningCLI, with a checkpoint's model as the default of `--model`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lightning.pytorch as pl
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from torch import nn

import prednext_lightning
from prednext_lightning import specs
from prednext_lightning.checkpoints import Checkpoint
from prednext_lightning.commands.arguments import Parser, building, glance, with_config_paths
from prednext_lightning.errors import InputError
from prednext_lightning.files import write_keeping_earlier
from prednext_lightning.running import Trainer
from prednext_lightning.running import folder as folders
from prednext_lightning.weights import read_backbone

_ROOT = "trainer.default_root_dir"


def run(args: Sequence[str]) -> "PredNextCLI":
    """Run `fit` or `test`, as in `run(["fit", "--model", "SimCLR", ...])`. The result has `model` and `trainer`."""
    return PredNextCLI(args[0], with_config_paths(args[1:]))


class PredNextCLI(LightningCLI):
    """Puts what the checkpoints say in front of the user's options, so that the user's win."""

    def __init__(self, command: str, args: Sequence[str]) -> None:
        for name in prednext_lightning.__all__:
            getattr(prednext_lightning, name)  # The parser finds a class by its bare name once it is imported.
        self.command = command
        given = glance(args, ["ckpt_path", _ROOT, "model", "model.pretrained", "data"])
        self.folder = Path(given[_ROOT] or _default_folder(command, given))
        path = folders.resolve_checkpoint(self.folder, given["ckpt_path"], fitting=command == "fit")
        self.checkpoint = None if path is None else Checkpoint.read(path)
        if command == "test" and self.checkpoint is not None and given["model.pretrained"]:
            raise InputError("--ckpt_path holds all the weights, so --model.pretrained could not apply. Give one.")
        super().__init__(
            args=[command, *self._defaults(given), *args],
            trainer_class=Trainer,
            trainer_defaults={"enable_model_summary": False},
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
        config = self.config[self.command]
        if config.get("data") is None:
            raise InputError("--data is missing. Name a data set and its folder: --data UCF101 --data.root DIR")
        config[_ROOT] = str(self.folder)

    @building()
    def instantiate_classes(self) -> None:
        config = self.config.clone()
        if self.checkpoint is not None and config.get(key := f"{self.command}.model.init_args.pretrained"):
            config[key] = None  # It is read only when a fresh fit starts.
        self.config_init = self.parser.instantiate(config, instantiators=[(_build_and_record, nn.Module, True)])
        self.datamodule = self._get(self.config_init, "data")
        self.model = self._get(self.config_init, "model")
        self.trainer = self.instantiate_trainer()

    def _defaults(self, given: dict[str, Any]) -> list[str]:
        if self.checkpoint is not None:
            specs.check(self.checkpoint.model)
            seed = (self.checkpoint.provenance.history or [{}])[-1].get("seed", 0)
            return ["--model", json.dumps(self.checkpoint.model), "--seed_everything", str(seed)]
        if given["model"] and given["model.pretrained"]:
            backbone = read_backbone(given["model.pretrained"]).spec
            specs.check(backbone)
            return ["--model", given["model"], "--model.backbone", json.dumps(backbone)]
        return []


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
            text = self.parser.dump(self.config, skip_none=False)
            write_keeping_earlier(Path(trainer.default_root_dir) / f"config_{stage}.yaml", text)


def _default_folder(command: str, given: dict[str, Any]) -> Path:
    """The folder of the run that is continued or scored, or else a new one named for the model and the data."""
    source = given["ckpt_path"] or (given["model.pretrained"] if command == "test" else None)
    name = "-".join(str(given[key]).rpartition(".")[2] for key in ("model", "data") if given[key]) or "run"
    return folders.folder_of(source) or folders.default_folder(name, latest=given["ckpt_path"] == "last")


def _build_and_record(cls: type[nn.Module], *args: Any, **kwargs: Any) -> nn.Module:
    """Any module that a config names can then be rebuilt from a checkpoint."""
    module = cls(*args, **kwargs)
    specs.record(module, *args, **kwargs)
    return module
