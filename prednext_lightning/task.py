"""The base of every model that has a backbone: where its weights come from, and what its checkpoints say."""

import inspect
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.checkpoints import Checkpoint, Provenance, check_weights, load_weights
from prednext_lightning.data.request import ClipRequest, EvalBatch
from prednext_lightning.errors import InputError
from prednext_lightning.scoring import HitRates
from prednext_lightning.similarity import at_least_float32
from prednext_lightning.weights import SavedBackbone, is_available, read_backbone

log = logging.getLogger(__name__)


class Task(specs.Recorded, LightningModule):
    """A LightningModule around a backbone, which its checkpoint alone can rebuild.

    Args:
        backbone: Maps clips `[T, B, C, H, W]` to features `[T, B, D]`, and has `out_features = D`. Unset, it is the
            network saved in `pretrained`, or else a SEW ResNet-18.
        pretrained: A checkpoint, exported weights, a ResNet's state dict or its name on the Hugging Face hub, which
            the backbone starts from. A checkpoint of this model no longer needs it.
    """

    def __init__(self, backbone: nn.Module | None = None, pretrained: str | Path | None = None) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.provenance = Provenance()
        self.results: dict[str, Any] = {}
        self._backbone_is_given = backbone is not None
        # A missing file is no error yet: a resumed run does not need it.
        self._awaits_weights = pretrained is not None and not is_available(pretrained)
        source = None if pretrained is None or self._awaits_weights else read_backbone(pretrained)
        if backbone is None:
            backbone = SEWResNet() if source is None else specs.build(source.spec)
        if not isinstance(getattr(backbone, "out_features", None), int):
            raise InputError(f"A backbone needs an integer attribute out_features; {type(backbone).__name__} has none.")
        self.backbone: Any = backbone
        if source is not None:
            self._start_from(source)

    def clip_request(self, stage: str) -> ClipRequest:
        """What the data module must load for this model in `stage`, one of "fit", "validate" and "test"."""
        raise NotImplementedError

    def features(self, clips: Tensor) -> Tensor:
        """The backbone's output `[T, B, D]` for clips `[T, B, C, H, W]`."""
        self.require_weights()
        return self.backbone(clips)

    def clip_features(self, batch: EvalBatch) -> Tensor:
        """The backbone's output `[T, B, K, D]` for the K clips of each evaluation video, in float32 or wider."""
        clips = batch["clips"]
        return at_least_float32(self.features(clips.flatten(1, 2))).unflatten(1, clips.shape[1:3])

    def require_weights(self) -> None:
        """Fail unless the weights that `pretrained` promised have arrived, from it or from a checkpoint."""
        if self._awaits_weights:
            raise InputError(
                f"pretrained: there is no file at {self.pretrained}. A run keeps its own in checkpoints/last.ckpt."
            )

    def description(self) -> specs.Spec:
        """The class path and arguments that rebuild this model with no other file."""
        parameters = inspect.signature(type(self).__init__).parameters.values()
        takes_backbone = any(each.name == "backbone" or each.kind is each.VAR_KEYWORD for each in parameters)
        return specs.describe(self, backbone=self.backbone) if takes_backbone else specs.describe(self)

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
        # In a resume, no backbone means the default one, unless it would have come from a file that is gone.
        is_open = not self._backbone_is_given and (self._awaits_weights or not self.is_fitting)
        if is_open and specs.describe(self.backbone) != checkpoint.backbone:
            self.replace_backbone(specs.build(checkpoint.backbone).to(self.dtype))
        self.provenance = checkpoint.provenance
        self._awaits_weights = False

    def replace_backbone(self, backbone: nn.Module) -> None:
        """Take the backbone that a checkpoint describes, in place of the default one."""
        self.backbone = backbone

    def snapshot(self) -> Checkpoint:
        """This model's part of a checkpoint."""
        return Checkpoint(self.description(), specs.describe(self.backbone), self.provenance, {}, self.state_dict())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.snapshot().add_to_lightning(checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ours = Checkpoint.from_lightning(checkpoint)
        earlier = self.provenance
        self.adopt(ours)
        check_weights(self, ours.weights, "the checkpoint")
        changed = (earlier.clip, earlier.classes) != (self.provenance.clip, self.provenance.classes)
        if changed and self.datamodule is not None and not self.is_fitting:
            # Lightning set the data up before it read the checkpoint, whose clips and classes evaluation must use.
            self.datamodule.setup(self.trainer.state.fn)

    def count_seen_videos(self, allowed: bool, gallery: bool = False) -> int:
        """How many test videos this model or an ancestor trained on, or the `gallery` of training videos holds.

        Unless that is allowed, any is an error.
        """
        data = self.datamodule
        if data is None:
            return 0
        ids, known = torch.as_tensor(data.video_ids("test")), self.provenance.trained_on
        if gallery:
            known = torch.cat([known, torch.as_tensor(data.video_ids("train")).flatten()])
        seen = int(torch.isin(ids, known).any(dim=1).sum())
        if seen and not allowed:
            searched = ", or are among the training videos that they would search" if gallery else ""
            raise InputError(
                f"{seen} of the {len(ids)} test videos were trained on by this model or one that it started from"
                f"{searched}, so the score would be too high. Test on videos that were held out, or pass "
                "--model.allow_seen_videos true, which results.json records."
            )
        return seen

    def report(self, metric: HitRates) -> None:
        """Log a test's scores and put them in `results`."""
        scores, per_class = metric.scores()
        metric.reset()
        self.results = {**scores, **self.results, "per_class": per_class}
        self.log_agreed(scores)

    def log_agreed(self, values: Mapping[str, float], prog_bar: bool = False) -> None:
        """Log, at the end of an epoch, values that every rank already shares."""
        numbers = {name: float(value) for name, value in values.items()}
        self.log_dict(numbers, prog_bar=prog_bar, reduce_fx="max", sync_dist=True)

    @property
    def is_fitting(self) -> bool:
        """Whether a trainer is training this model now."""
        state = getattr(self._trainer, "state", None)
        return state is not None and state.fn == TrainerFn.FITTING and not state.stopped

    @property
    def datamodule(self) -> Any:
        """The attached data module if it is one of ours, which can name its videos, classes and clips."""
        data = getattr(self._trainer, "datamodule", None)
        return data if hasattr(data, "video_ids") else None

    def _start_from(self, source: SavedBackbone) -> None:
        source.load_into(self.backbone)
        self.provenance = replace(source.provenance, classes=[])
        for name, saved, given in specs.differences(source.spec, specs.describe(self.backbone), "backbone"):
            log.info("%s is %s, as given; it was %s in %s.", name, given, saved, self.pretrained)
