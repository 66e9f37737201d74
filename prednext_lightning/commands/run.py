"""`prednext fit` and `prednext test`: LightningCLI, with a checkpoint's model as the default of `--model`."""

import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import lightning.pytorch as pl
from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, SaveConfigCallback
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

import prednext_lightning
from prednext_lightning import specs
from prednext_lightning.commands.arguments import Parser, building, classes_in
from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.request import Recipe
from prednext_lightning.errors import InputError
from prednext_lightning.files import local_path, write_keeping_earlier
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.running import Trainer
from prednext_lightning.running import folder as folders
from prednext_lightning.tasks.defaults import completed
from prednext_lightning.tasks.model import Model

_ROOT, _PRETRAINED = "trainer.default_root_dir", "model.init_args.pretrained"
# The parser finds a class by its bare name once it is imported.
_EXPORTS = [getattr(prednext_lightning, name) for name in prednext_lightning.__all__]


def run(args: Sequence[str]) -> PredNextCLI:
    """Run `fit` or `test`, as in `run(["fit", "--model", "SimCLR", ...])`. The result has `model` and `trainer`."""
    cli = PredNextCLI(args[0], args[1:])
    call: Any = cli.trainer.fit if cli.command == "fit" else cli.trainer.test
    call(cli.model, datamodule=cli.datamodule, **{name: cli.config[name] for name in cli.call_options})
    return cli


class PredNextCLI(LightningCLI):
    """Builds what one command needs. Its defaults are a checkpoint's, then the data set's, then the signatures'."""

    folder: Path | None
    checkpoint: Checkpoint | None

    def __init__(self, command: str, args: Sequence[str]) -> None:
        self.command = command
        super().__init__(
            args=list(args),
            run=False,
            trainer_class=Trainer,
            trainer_defaults={"enable_model_summary": False},
            save_config_callback=_SaveConfig,
            seed_everything_default=0,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    @override
    def init_parser(self, **kwargs: Any) -> LightningArgumentParser:
        parser = _LightningParser(prog=f"prednext {self.command}")
        parser.add_config_argument()
        return parser

    @override
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        supplied: set[Any] = {*self.subcommands()[self.command], "weights_only"}
        self.call_options = parser.add_method_arguments(Trainer, self.command, skip=supplied)

    @override
    def parse_arguments(self, parser: Any, args: Any) -> None:
        named, is_all = parser.preview(args)
        self._find_run(named)
        specs.check(saved := self._saved_model(named))
        classes = classes_in({"data": named.get("data"), "model": saved or named.get("model")})
        given = named if is_all and not saved else self._read(parser, args, classes)
        if self.checkpoint is not None:
            training = (self.checkpoint.provenance.history or [{}])[-1]
            self._refuse_other_weights(training, given.get(_PRETRAINED), is_named="model" in named)
            parser.set_defaults(seed_everything=training.get("seed", 0))
        kind = _class_of(given, "model", Model) or Model
        parser.set_defaults({f"trainer.{name}": value for name, value in kind.trainer_defaults.items()})
        if "model" in given:
            data = _class_of(given, "data", ClipDataModule)
            model = specs.overlaid(saved, given.pop("model").clone(with_meta=False).as_dict())
            model = completed(model, data.recipe if data else Recipe())
            given = parser.parse_object({"model": model}, given, defaults=False, _skip_validation=True)
        self.config = parser.complete(args, given)
        if not 0 <= self.config.seed_everything < 2**32:
            raise InputError(f"--seed_everything must be from 0 to {2**32 - 1}, not {self.config.seed_everything}.")
        if self.config.get("data") is None and not kind.makes_own_data:
            raise InputError("--data is missing. Name a data set and its folder: --data UCF101 --data.root DIR")

    @building()
    @override
    def instantiate_classes(self) -> None:
        if self.folder is None:
            # The other ranks write nothing, so any name serves them.
            is_first = vars(rank_zero_only).get("rank", 0) == 0
            self.folder = (folders.claim_folder if is_first else folders.default_folder)(self._folder_name)
        self.config[_ROOT] = str(self.folder)
        config = self.config.clone()
        if self.checkpoint is not None and config.get(_PRETRAINED):
            config[_PRETRAINED] = None  # It is read only when a fresh fit starts.
        self.config_init = self.parser.instantiate(config, instantiators=[(specs.construct, nn.Module, True)])
        self.datamodule, self.model = self.config_init.get("data"), self.config_init["model"]
        self.trainer = self.instantiate_trainer()

    def _read(self, parser: Parser, args: Sequence[str], classes: Namespace) -> Namespace:
        """The user's options. Where one fails for want of a class, ours are listed."""
        try:
            return parser.given(args, classes)
        except InputError as error:
            for key, base in ("model", Model), ("data", ClipDataModule):
                if key not in classes and re.match(
                    rf"--{key}: (\S+ is unknown|.*not accepted|unrecognized)", str(error)
                ):
                    ours = [each.__name__ for each in _EXPORTS if isinstance(each, type) and issubclass(each, base)]
                    names = ", ".join(sorted(set(ours) - {"Objective", "FromDataset"}))
                    raise InputError(
                        f"--{key} is missing or unknown. Give one of {names}, or your own class's import path."
                    ) from error
            raise

    def _find_run(self, named: Namespace) -> None:
        """The folder and the checkpoint of the run that is continued or scored, if there is one."""
        names = filter(None, map(named.get, ("model.class_path", "data.class_path", "model.init_args.env")))
        self._folder_name = "-".join(re.split(r"[./:]", name)[-1] for name in names)
        ckpt_path, scored = named.get("ckpt_path"), named.get(_PRETRAINED) if self.command == "test" else None
        self.folder = folders.folder_of(ckpt_path or scored)
        if root := named.get(_ROOT):
            self.folder = local_path(root)
        elif ckpt_path == "last":
            self.folder = folders.default_folder(self._folder_name, latest=True)
        path = folders.resolve_checkpoint(self.folder or Path(), ckpt_path, fitting=self.command == "fit")
        self.checkpoint = None if path is None else Checkpoint.read(path)

    def _saved_model(self, named: Namespace) -> specs.Spec | None:
        """What the checkpoint or the starting weights say of the model."""
        # A fit that names its model must name the same one again, or a baseline could continue another run.
        if self.checkpoint is not None and not (self.command == "fit" and "model" in named):
            return self.checkpoint.model
        if not (pretrained := named.get(_PRETRAINED)):
            return None
        backbone = self.checkpoint.backbone_spec if self.checkpoint else read_backbone(pretrained).spec
        return {"class_path": named["model.class_path"], "init_args": {"backbone": backbone}}

    def _refuse_other_weights(self, training: dict[str, Any], pretrained: str | None, is_named: bool) -> None:
        started_from = training.get("model", {}).get("init_args", {}).get("pretrained")
        first, second = (each and Path(each).resolve() for each in (pretrained, started_from))
        if (pretrained or (is_named and self.command == "fit")) and first != second:
            raise InputError(
                f"The checkpoint holds all the weights, and its run started from {started_from or 'random ones'}, so "
                f"--model.pretrained {pretrained or 'null'} could not apply. Repeat that run's options or leave out "
                "--model; for a new run, leave out --ckpt_path."
            )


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


def _class_of(options: Namespace, key: str, base: type) -> Any:
    """The class that the options name at `key`, if it is a `base`."""
    cls = pkgutil.resolve_name(options[key].class_path) if options.get(key) else None
    return cls if isinstance(cls, type) and issubclass(cls, base) else None
