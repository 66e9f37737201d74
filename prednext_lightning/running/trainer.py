"""Lightning's Trainer with this package's defaults and guarantees."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import lightning.pytorch as pl
import torch
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from prednext_lightning import specs
from prednext_lightning.callbacks import default_monitors
from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.request import Recipe
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.files import local_path
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.run_files import LAST, METRICS
from prednext_lightning.jit.choice import half_precision
from prednext_lightning.neurons import kernel_report
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.running import folder as folders
from prednext_lightning.running import internals
from prednext_lightning.running.loggers import Events, MetricsCsv
from prednext_lightning.running.results import ResultsWriter
from prednext_lightning.running.saving import AtomicCheckpointIO, LastCheckpoint
from prednext_lightning.tasks.model import Model
from prednext_lightning.tasks.task import Task

log = logging.getLogger(__name__)


class Trainer(pl.Trainer):
    """Lightning's Trainer, set up to write one run folder that nothing overwrites and any stop can resume.

    Args:
        default_root_dir: The run's folder. Unset, it is a new one under `runs/`.
        precision: Unset, it is bf16-mixed on a GPU that has bfloat16, 16-mixed on another, and 32-true elsewhere.
        logger: More loggers, beside `metrics.csv` and TensorBoard. False logs nothing.
        checkpoint_minutes: Save `checkpoints/last.ckpt` this often, as well as after each epoch.
        monitors: Add the default monitors, except those of which `callbacks` already has one.
        log_every_n_steps: Optimiser steps between logged rows.
    """

    fast_dev_run: int | bool

    def __init__(
        self,
        *,
        default_root_dir: str | Path | None = None,
        precision: int | str | None = None,
        logger: Logger | list[Logger] | bool | None = None,
        checkpoint_minutes: float = 15.0,
        monitors: bool = True,
        log_every_n_steps: int = 10,
        **kwargs: Any,
    ) -> None:
        if precision in ("16-true", "bf16-true"):
            raise InputError(f"Membranes and losses need float32. Use {str(precision).replace('true', 'mixed')}.")
        if kwargs.get("overfit_batches"):
            raise InputError("overfit_batches would replace the data's own order. Point the data at a few videos.")
        for name in ("accumulate_grad_batches", "check_val_every_n_epoch"):
            if kwargs.get(name) is not None and kwargs[name] < 1:
                raise InputError(f"{name} must be 1 or more, not {kwargs[name]}.")
        if kwargs.get("benchmark") is None and not kwargs.get("deterministic"):
            kwargs["benchmark"] = True  # Our batches keep their shape, so cuDNN's search is paid once.
        kwargs["callbacks"] = _callbacks(kwargs, checkpoint_minutes, monitors)
        kwargs["plugins"] = _listed(kwargs.get("plugins"))
        if not any(isinstance(plugin, CheckpointIO) for plugin in kwargs["plugins"]):
            kwargs["plugins"].append(AtomicCheckpointIO())
        try:
            super().__init__(
                default_root_dir=local_path(default_root_dir or folders.default_folder("run")),
                precision=precision or _default_precision(kwargs.get("accelerator", "auto")),  # type: ignore[arg-type]
                logger=False,
                log_every_n_steps=log_every_n_steps,
                **kwargs,
            )
        except (ValueError, MisconfigurationException) as error:
            raise InputError(str(error)) from error
        if not torch.cuda.device_count():
            # Lightning sets it so that GPUs survive a fork. With none, each optimiser step would look for the driver.
            os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
        repeatable = kwargs.get("deterministic") or self.strategy.root_device.type == "cpu"
        if repeatable and isinstance(self.strategy, DDPStrategy) and self.num_nodes * self.num_devices > 2:
            # On three ranks or more the order of the sums decides the bits of a resumed run.
            internals.keep_gradient_order(self.strategy)
        self._logs = logger is not False and not self.fast_dev_run
        self._user_loggers = [] if isinstance(logger, bool) or not self._logs else _listed(logger)

    @property
    def folder(self) -> Path:
        """The run's folder."""
        return Path(self.default_root_dir)

    def fit(
        self,
        model: pl.LightningModule,
        train_dataloaders: Any = None,
        val_dataloaders: Any = None,
        datamodule: pl.LightningDataModule | None = None,
        ckpt_path: str | Path | None = None,
        weights_only: bool | None = True,
    ) -> None:
        """Pretrain or fine-tune a model.

        Args:
            model: The model to train.
            train_dataloaders: Training data, in place of a data module.
            val_dataloaders: Validation data, in place of a data module.
            datamodule: The data.
            ckpt_path: A checkpoint to resume. "last" continues the folder's run, or starts it if there is none.
            weights_only: Refuse a checkpoint that holds pickled objects.
        """
        path = folders.resolve_checkpoint(self.folder, ckpt_path, fitting=True)
        ours, progress = specs.unwrapped(model), {}
        if not self.fast_dev_run:
            folders.refuse_used(self.folder, path, may_restart=ckpt_path == "last")
        if isinstance(ours, Model):
            if path:
                ours.shape_like(checkpoint := Checkpoint.read(path), resuming=True)
                progress = checkpoint.progress
            if self.max_epochs is None and self.max_steps == -1:
                data = datamodule or train_dataloaders
                length = progress or ours.recipe_length(data.recipe if isinstance(data, ClipDataModule) else Recipe())
                self.fit_loop.max_epochs, self.fit_loop.epoch_loop.max_steps = length["max_epochs"], length["max_steps"]
        self.loggers = self._own_loggers(progress.get("step", 0)) + self._user_loggers
        writes = self.is_global_zero and not self.fast_dev_run
        with self._running(ours, TrainerFn.FITTING, path), folders.holding(self.folder) if writes else nullcontext():
            super().fit(model, train_dataloaders, val_dataloaders, datamodule, path, weights_only)
        if (self.folder / LAST).exists():
            log.info("The checkpoint is %s", self.folder / LAST)

    def test(
        self,
        model: pl.LightningModule | None = None,
        dataloaders: Any = None,
        ckpt_path: str | Path | None = None,
        verbose: bool = True,
        datamodule: pl.LightningDataModule | None = None,
        weights_only: bool | None = True,
    ) -> Any:
        """Score a model on the test videos, and write results.json.

        Args:
            model: The model to score. Unset, it is the one just trained.
            dataloaders: Test data, in place of a data module.
            ckpt_path: The checkpoint to score. "last" is the one in the run's folder.
            verbose: Print the scores.
            datamodule: The data.
            weights_only: Refuse a checkpoint that holds pickled objects.
        """
        model = model or self.lightning_module
        path = folders.resolve_checkpoint(self.folder, ckpt_path, fitting=False)
        self.loggers = self._user_loggers
        if isinstance(ours := specs.unwrapped(model), Model) and path:
            ours.adopt(Checkpoint.read(path))
        with self._running(ours, TrainerFn.TESTING, path):
            # Lightning's table would repeat retrieval's scores under each of its two loaders.
            scores = super().test(model, dataloaders, path, False, datamodule, weights_only)
        if verbose and self.is_global_zero and scores:
            print(*(f"{name:<12}{round(value, 4):>8g}" for name, value in scores[0].items()), sep="\n")
        return scores

    def save_checkpoint(self, filepath: Any, weights_only: bool | None = False, storage_options: Any = None) -> None:
        """Save as Lightning does, but stop every rank with the reason if the one that writes cannot."""
        failure = None
        try:
            super().save_checkpoint(filepath, weights_only, storage_options)
        except TrainingError as error:
            failure = str(error)
            self.strategy.barrier()  # The other ranks wait at the one that this rank skipped.
        if failure := self.strategy.broadcast(failure):
            raise TrainingError(failure)

    @contextmanager
    def _running(self, model: torch.nn.Module, stage: TrainerFn, checkpoint: Path | None) -> Iterator[None]:
        """Report before any data is indexed what would fail afterwards, and never exit a SIGTERM with status 0."""
        if isinstance(model, Task):
            model.clip_request(stage)
            if checkpoint is None:
                model.require_weights()
        if isinstance(model, Model):
            log.info("%s", kernel_report(model, self.strategy.root_device))
        internals.load_only_what_is_named(self, checkpoint is not None)
        try:
            yield
        except MisconfigurationException as error:
            raise InputError(str(error)) from error
        except torch.OutOfMemoryError as error:
            raise TrainingError(_memory_advice(model, stage)) from error
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None

    def _own_loggers(self, first_step: int) -> list[Logger]:
        if not self._logs:
            return []
        return [MetricsCsv(self.folder / METRICS, first_step), Events(self.folder, first_step)]


def _callbacks(options: dict[str, Any], checkpoint_minutes: float, monitors: bool) -> list[pl.Callback]:
    callbacks = _listed(options.get("callbacks"))
    defaults: dict[type, pl.Callback] = {type(each): each for each in default_monitors()} if monitors else {}
    if options.get("enable_progress_bar") is not False:
        defaults[ProgressBar] = internals.SparingProgressBar()  # Rich's bar shows nothing in a job's log file.
    if not options.get("fast_dev_run"):
        defaults[ResultsWriter] = ResultsWriter()
        if options.get("enable_checkpointing") is not False:
            defaults[LastCheckpoint] = LastCheckpoint(checkpoint_minutes)
    return callbacks + [each for kind, each in defaults.items() if not any(isinstance(x, kind) for x in callbacks)]


def _memory_advice(model: torch.nn.Module, stage: TrainerFn) -> str:
    options = ["a lower --data.batch_size"]
    if stage == TrainerFn.FITTING and isinstance(model, Objective):
        size = max(2, (model.piece_size or 64) // 2)
        options = [f"--model.piece_size {size} or less, with which the loss still sees the whole batch", "more GPUs"]
    elif stage == TrainerFn.FITTING:
        options = ["half the --data.batch_size with --trainer.accumulate_grad_batches 2"]
    if stage == TrainerFn.FITTING and any(vars(part).get("recompute") is False for part in model.modules()):
        options.insert(0, "--model.backbone.recompute true, which changes no result")
    return f"The GPU is out of memory. These would take less: {'; '.join(options)}."


def _default_precision(accelerator: Any) -> str:
    if accelerator not in ("auto", "gpu", "cuda") or not torch.cuda.device_count():
        return "32-true"
    if hasattr(sys, "ps1") and torch.cuda.device_count() > 1:
        return "16-mixed"  # Asking a GPU what it can do starts CUDA, after which a notebook cannot fork its ranks.
    return "bf16-mixed" if half_precision(torch.device("cuda")) == torch.bfloat16 else "16-mixed"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
