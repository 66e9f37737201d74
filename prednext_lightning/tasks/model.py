"""The base of every model here: a LightningModule that its checkpoint alone can rebuild and resume."""

import logging
from collections import OrderedDict
from collections.abc import Mapping
from copy import deepcopy, replace
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Self

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from prednext_lightning import specs
from prednext_lightning.data.loading.order import run_seed
from prednext_lightning.data.request import Recipe
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import KEY, Checkpoint, Provenance, as_compiled, check_weights, load_weights
from prednext_lightning.formats.sources import checkpoint_file
from prednext_lightning.tasks import stock_callbacks

log = logging.getLogger(__name__)

# These change no number that training computes, beyond its rounding, so a resumed run may differ in them.
_FREE_ON_RESUME = {"precision", "recompute", "allow_seen_videos", "test_clips", "test_episodes"}
_TRAINER_SETTINGS = ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm", "limit_train_batches")


class Model(LightningModule):
    """Keeps the record of its trainings, and writes and reads this package's part of a checkpoint.

    Attributes:
        provenance: What the weights have learned from.
        results: What the latest test found, as `results.json` holds it.
    """

    makes_own_data: ClassVar[bool] = False
    trainer_defaults: ClassVar[Mapping[str, Any]] = {}  # on the command line
    neuron_defaults: ClassVar[Mapping[str, Any]] = {}  # for a `neuron` of its own
    pretrained: str | Path | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        specs.record(model := super().__new__(cls), *args, **kwargs)
        return model

    def __init__(self) -> None:
        super().__init__()
        self.provenance = Provenance()
        self.results: dict[str, Any] = {}
        self.register_state_dict_post_hook(_finish_state_dict)
        self.register_load_state_dict_pre_hook(_prepare_state_dict)

    def description(self) -> specs.Spec:
        """The class path and arguments that rebuild this model with no other file."""
        return specs.describe(self)

    def recipe_length(self, recipe: Recipe) -> dict[str, Any]:
        """The trainer's `max_epochs` and `max_steps` where the user gives neither."""
        return {"max_epochs": None, "max_steps": -1}

    def training_record(self) -> dict[str, Any]:
        """This training's entry in the history: all that a resume must not change."""
        trainer = {name: vars(self.trainer)[name] for name in _TRAINER_SETTINGS}
        plain = {name: value.value if isinstance(value, Enum) else value for name, value in trainer.items()}
        plain["accumulation_schedule"] = stock_callbacks.accumulation_schedule(self.trainer)
        return {"model": self.description(), "seed": run_seed(), "precision": self.trainer.precision, **plain}

    def setup(self, stage: str) -> None:
        if stage == TrainerFn.FITTING:
            # A `Tuner` leaves a training of no steps behind.
            earlier = [training for training in self.provenance.history if training.get("steps") != 0]
            self.provenance = replace(self.provenance, history=[*earlier, self.training_record()])

    def on_fit_start(self) -> None:
        if self.trainer.ckpt_path and stock_callbacks.has_stopped_early(self.trainer):
            self.trainer.should_stop = True
            log.info("EarlyStopping has ended this run. To train on, leave that callback out.")

    def on_train_start(self) -> None:
        if self.global_step == 0:  # A callback may have chosen the rate or the batch size since `setup`.
            self.provenance.history[-1] = self.training_record()
            return
        stock_callbacks.redo_epoch_starts(self.trainer)
        training, precision = self.provenance.history[-1], self.trainer.precision
        if not training.get("precision", precision).endswith(precision):
            training["precision"] += f" then {precision}"

    def on_train_end(self) -> None:
        self._note_length()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = "cpu", weights_only: bool = True, **arguments: Any
    ) -> Self:
        """Rebuild a saved model. `arguments` replace the saved ones. The file is never unpickled freely."""
        checkpoint = Checkpoint.read(checkpoint_file(checkpoint_path))
        if checkpoint.model["init_args"].get("pretrained"):
            arguments = {"pretrained": None} | arguments
        model = specs.build(checkpoint.model, **arguments)
        if not isinstance(model, cls):
            raise InputError(f"{checkpoint_path} holds a {type(model).__name__}, not a {cls.__name__}.")
        model.adopt(checkpoint)
        load_weights(model, checkpoint.weights, str(checkpoint_path))
        return model.to(map_location)

    def shape_like(self, checkpoint: Checkpoint, resuming: bool) -> None:
        """Take from a checkpoint of this model whatever the user left open about the network."""
        saved = checkpoint.model["class_path"]
        if saved != specs.class_path(type(self)):
            raise InputError(
                f"The checkpoint holds a {saved.rpartition('.')[2]}, not a {type(self).__name__}. "
                "To start from its backbone, pass it as --model.pretrained in place of --ckpt_path."
            )

    def adopt(self, checkpoint: Checkpoint) -> None:
        """Take on all that a checkpoint of this model says, before its weights are loaded."""
        self.shape_like(checkpoint, self.is_fitting)
        if self.is_fitting and checkpoint.progress["step"]:
            _refuse_another_run(checkpoint.provenance.history[-1], self.training_record())
        self.take_provenance(checkpoint.provenance)

    def take_provenance(self, provenance: Provenance) -> None:
        """Take on the record of weights that are about to be loaded, and make room for them."""
        self.provenance = provenance

    def snapshot(self) -> Checkpoint:
        """This model's part of a checkpoint."""
        if self.is_fitting:
            self._note_length()
        progress = {
            "step": self.global_step,
            "max_epochs": self.trainer.max_epochs,
            "max_steps": self.trainer.max_steps,
            "stopped_early": stock_callbacks.has_stopped_early(self.trainer),
        }
        return Checkpoint(self.description(), None, self.provenance, progress, {})

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.snapshot().add_to_lightning(checkpoint)
        if isinstance(state := checkpoint["state_dict"], OrderedDict):
            vars(state)["_metadata"][""].pop(KEY, None)  # The checkpoint holds it once.

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ours = Checkpoint.from_lightning(checkpoint)
        self.adopt(ours)
        check_weights(self, ours.weights, "the checkpoint")
        if (trainer := self.attached_trainer) and trainer.precision == "64-true":
            self.double()  # Lightning widens the model only after it has loaded, and so rounded, the weights.

    def log_agreed(self, values: Mapping[str, float], prog_bar: bool = False) -> None:
        """Log, at the end of an epoch, values that every rank already shares."""
        numbers = {name: float(value) for name, value in values.items()}
        self.log_dict(numbers, prog_bar=prog_bar, reduce_fx="max", sync_dist=True)

    @property
    def attached_trainer(self) -> Trainer | None:
        """`trainer`, which raises where there is none."""
        try:
            return self.trainer
        except RuntimeError:
            return None

    @property
    def is_fitting(self) -> bool:
        """Whether a trainer is training this model now."""
        trainer = self.attached_trainer
        return trainer is not None and trainer.state.fn == TrainerFn.FITTING and not trainer.state.stopped

    def _note_length(self) -> None:
        epochs = (self.trainer.fit_loop.total_batch_idx + 1) / self.trainer.num_training_batches
        self.provenance.history[-1] |= {"steps": self.global_step, "epochs": round(epochs, 3)}


def _finish_state_dict(model: Model, state: dict[str, Tensor], prefix: str, metadata: dict[str, Any]) -> None:
    """The keys are the same whatever is compiled. The record rides along, since forked ranks hand back no more."""
    for key in [key for key in state if key.startswith(prefix) and specs.COMPILED in key[len(prefix) :]]:
        state[prefix + specs.uncompiled(key[len(prefix) :])] = state.pop(key)
    metadata[KEY] = vars(model.provenance) | {"history": deepcopy(model.provenance.history)}


def _prepare_state_dict(model: Model, state: dict[str, Tensor], prefix: str, metadata: dict[str, Any], *_: Any) -> None:
    if KEY in metadata:
        model.take_provenance(Provenance(**deepcopy(metadata[KEY])))
    own = {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
    state |= {prefix + key: value for key, value in as_compiled(model, own).items()}


def _refuse_another_run(saved: dict[str, Any], now: dict[str, Any]) -> None:
    faults: dict[str, str] = {}
    for name, old, new in specs.differences(saved, now):
        option = name.replace("optimiser.", "model.")
        # A model that was rebuilt from the checkpoint names no pretrained file.
        if option.rpartition(".")[2] not in _FREE_ON_RESUME and (option, new) != ("model.pretrained", None):
            faults[option] = f"{option} was {old} and is now {new}"
    if faults:
        has_backbone = "backbone" in now["model"]["init_args"]
        how = "from these weights with --model.pretrained" if has_backbone else "without --ckpt_path"
        raise InputError(
            f"A resumed run must keep its settings, but {'; '.join(faults.values())}. Repeat the first command's "
            f"options, or start a new run {how}."
        )
