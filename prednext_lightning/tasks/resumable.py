"""A training's entry in the history, and a resume that changes none of its settings."""

from copy import replace
from enum import Enum
from typing import Any

from prednext_lightning import specs
from prednext_lightning.data.loading.order import run_seed
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.tasks.model import Model

# These change no number that training computes, so a resumed run may differ in them.
_FREE_ON_RESUME = {"recompute", "allow_seen_videos", "test_clips", "test_episodes"}
_TRAINER_SETTINGS = ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm", "limit_train_batches")


class Resumable(Model):
    """A `Model` that learns."""

    def recipe_length(self, data: Any) -> dict[str, Any]:
        """The trainer's `max_epochs` and `max_steps` where the user gives neither."""
        raise NotImplementedError

    def begin_training(self, settings: dict[str, Any]) -> None:
        """Add this training to the history. A model that no checkpoint could hold fails now, before its first step."""
        trainer = {name: _plain(getattr(self.trainer, name)) for name in _TRAINER_SETTINGS}
        training = {"model": self.description(), "seed": run_seed(), **trainer, **settings}
        self.provenance = replace(self.provenance, history=[*self.provenance.history, training])

    def on_train_end(self) -> None:
        self._note_length()

    def snapshot(self) -> Checkpoint:
        if self.is_fitting:
            self._note_length()
        limits = {"max_epochs": self.trainer.max_epochs, "max_steps": self.trainer.max_steps}
        return replace(super().snapshot(), progress={"step": self.global_step, **limits})

    def adopt(self, checkpoint: Checkpoint) -> None:
        own = self.provenance.history
        super().adopt(checkpoint)
        if self.is_fitting:
            _refuse_another_run(self.provenance.history[-1], own[-1] | {"model": self.description()})

    def _note_length(self) -> None:
        epochs = (self.trainer.fit_loop.total_batch_idx + 1) / self.trainer.num_training_batches
        self.provenance.history[-1] |= {"steps": self.global_step, "epochs": round(epochs, 3)}


def _refuse_another_run(saved: dict[str, Any], now: dict[str, Any]) -> None:
    faults: dict[str, str] = {}
    for name, old, new in specs.differences(saved, now):
        option = name.replace("optimiser.", "model.")
        # A model that was rebuilt from the checkpoint names no pretrained file.
        if option.rpartition(".")[2] not in _FREE_ON_RESUME and (option, new) != ("model.pretrained", None):
            faults[option] = f"{option} was {old} and is now {new}"
    if faults:
        has_backbone = "pretrained" in now["model"]["init_args"]
        how = "from these weights with --model.pretrained" if has_backbone else "without --ckpt_path"
        raise InputError(
            f"A resumed run must keep its settings, but {'; '.join(faults.values())}. Repeat the first command's "
            f"options, or start a new run {how}."
        )


def _plain(setting: Any) -> Any:
    return setting.value if isinstance(setting, Enum) else setting
