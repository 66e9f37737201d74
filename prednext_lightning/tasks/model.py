"""The base of every model here: a LightningModule that its checkpoint alone can rebuild."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from lightning.pytorch import LightningModule
from lightning.pytorch.trainer.states import TrainerFn

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint, Provenance, check_weights, load_weights


class Model(specs.Recorded, LightningModule):
    """Writes and reads this package's part of a checkpoint.

    Attributes:
        provenance: What the weights have learned from.
        results: What the latest test found, as `results.json` holds it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.provenance = Provenance()
        self.results: dict[str, Any] = {}

    def description(self) -> specs.Spec:
        """The class path and arguments that rebuild this model with no other file."""
        return specs.describe(self)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = "cpu", weights_only: bool = True, **arguments: Any
    ) -> Self:
        """Rebuild a saved model. `arguments` replace the saved ones. The file is never unpickled freely."""
        checkpoint = Checkpoint.read(checkpoint_path)
        if checkpoint.model["init_args"].get("pretrained"):
            arguments = {"pretrained": None} | arguments
        model = specs.build(checkpoint.model, **arguments)
        if not isinstance(model, cls):
            raise InputError(f"{checkpoint_path} holds a {type(model).__name__}, not a {cls.__name__}.")
        model.adopt(checkpoint)
        load_weights(model, checkpoint.weights, str(checkpoint_path))
        return model.to(map_location)

    def adopt(self, checkpoint: Checkpoint) -> None:
        """Take on all that a checkpoint of this model says, before its weights are loaded."""
        saved = checkpoint.model["class_path"]
        if saved != specs.class_path(type(self)):
            raise InputError(
                f"The checkpoint holds a {saved.rpartition('.')[2]}, not a {type(self).__name__}. "
                "To start from its backbone, pass it as --model.pretrained in place of --ckpt_path."
            )
        self.provenance = checkpoint.provenance

    def snapshot(self) -> Checkpoint:
        """This model's part of a checkpoint."""
        return Checkpoint(self.description(), None, self.provenance, {}, self.state_dict())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.snapshot().add_to_lightning(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ours = Checkpoint.from_lightning(checkpoint)
        self.adopt(ours)
        check_weights(self, ours.weights, "the checkpoint")

    def log_agreed(self, values: Mapping[str, float], prog_bar: bool = False) -> None:
        """Log, at the end of an epoch, values that every rank already shares."""
        numbers = {name: float(value) for name, value in values.items()}
        self.log_dict(numbers, prog_bar=prog_bar, reduce_fx="max", sync_dist=True)

    @property
    def is_fitting(self) -> bool:
        """Whether a trainer is training this model now."""
        state = getattr(self._trainer, "state", None)
        return state is not None and state.fn == TrainerFn.FITTING and not state.stopped
