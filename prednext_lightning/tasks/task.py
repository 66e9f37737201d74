"""The base of every model that has a backbone: where its weights come from, and what it asks of its data."""

import logging
import os
from collections.abc import Callable, Mapping
from copy import replace
from pathlib import Path
from typing import Any, NamedTuple, override

import numpy as np
import torch
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones import conversion
from prednext_lightning.backbones.base import Backbone
from prednext_lightning.backbones.conversion import Calibration
from prednext_lightning.backbones.resnet import ResNet, SEWResNet
from prednext_lightning.data.base import clip_data
from prednext_lightning.data.media import IMAGES, VIDEOS
from prednext_lightning.data.request import ClipRequest, DataDescription, EvalBatch, Past, Sample
from prednext_lightning.errors import InputError, printable
from prednext_lightning.formats.checkpoints import Checkpoint, Provenance
from prednext_lightning.formats.outside import OutsideBackbone
from prednext_lightning.formats.saved_backbone import SavedBackbone
from prednext_lightning.formats.sources import is_available, read_backbone
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons.template import spike_levels
from prednext_lightning.tasks.model import Model

type AnyBackbone = SEWResNet | Backbone | nn.Module  # On the command line, options with no class go to the first.

log = logging.getLogger(__name__)


class Guesses(NamedTuple):
    """Each scored test video's place in its split, the label that it was given, and how surely."""

    places: Tensor
    labels: Tensor
    confidences: Tensor


class Task(Model):
    """A LightningModule around a backbone, which its checkpoint alone can rebuild.

    Args:
        backbone: Maps clips `[T, B, C, H, W]` to features `[T, B, D]`, and has `out_features = D`. Unset, it is the
            network saved in `pretrained`, or else a SEW ResNet-18.
        pretrained: A checkpoint, exported weights, a ResNet's state dict or its name on the Hugging Face hub, which
            the backbone starts from. ReLU weights are converted on the training clips. A checkpoint of this
            model no longer needs it.
    """

    def __init__(self, backbone: AnyBackbone | None = None, pretrained: str | Path | None = None) -> None:
        super().__init__()
        self.pretrained = pretrained
        self._backbone_is_given, self._awaits_calibration = backbone is not None, False
        self.calibration: Calibration | None = None
        self.guesses: Guesses | None = None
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

    def prepare_for(self, data: DataDescription) -> None:
        """Build all that depends on the training data. Our data modules call it before any callback sees the model."""
        self._settle({"stem": data.recipe.stem, "in_channels": data.channels})
        if (channels := vars(specs.unwrapped(self.backbone)).get("in_channels", data.channels)) != data.channels:
            cure = "Start from weights of such data." if self.pretrained else f"Give it in_channels={data.channels}."
            raise InputError(f"The frames have {data.channels} channels, and the backbone takes {channels}. {cure}")
        self.provenance = replace(self.provenance, clip=dict(data.clip) if data.clip else None)

    def calibrate(self, draw: Callable[[int], Sample]) -> None:
        """Convert ReLU weights on some clips, if the backbone holds any. Our data modules call it in their `setup`."""
        if not self._awaits_calibration:
            return
        sample, network = draw(conversion.CLIPS), self.backbone
        self.calibration, self._awaits_calibration = conversion.calibrate(network, sample.clips), False
        self.replace_backbone(self.backbone)
        found = {
            "levels": spike_levels(network),
            "clips": sample.clips.shape[1],
            "cosine": round(self.calibration.cosine, 4),
        }
        log.info(
            "Converted to spikes (levels: %(levels)d) on %(clips)d clips. The centred cosine between its features "
            "and the ReLU network's is %(cosine).2f.",
            found,
        )
        trained_on = torch.cat([self.provenance.trained_on, sample.video_ids.flatten()]).unique()
        self.provenance = Provenance(trained_on=trained_on, history=[self.provenance.history[0] | {"converted": found}])

    def convert_as_before(self, table: Tensor) -> None:
        """Convert ReLU weights as an earlier `calibration` of them did."""
        conversion.convert_as_before(self.backbone, table)
        self._awaits_calibration = False

    def clip_defaults(self, stage: str) -> Mapping[str, Any] | None:
        """The clip settings that replace the data set's recipe: a checkpoint's in evaluation, or a backbone's own."""
        own = network.clip_defaults if isinstance(network := specs.unwrapped(self.backbone), Backbone) else None
        return own if stage == TrainerFn.FITTING else self.provenance.clip or own

    def past(self) -> Past:
        """What these weights trained on. Our data modules read it in their `setup`."""
        return _past(self.provenance)

    @override
    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == TrainerFn.FITTING and (data := self.datamodule) is not None:
            trained_on = np.union1d(self.provenance.trained_on.numpy(), data.training_marks("train"))
            self.provenance = replace(self.provenance, trained_on=torch.as_tensor(trained_on))

    def features(self, clips: Tensor) -> Tensor:
        """The backbone's output `[T, B, D]` for clips `[T, B, C, H, W]`."""
        self.require_weights()
        self.require_conversion()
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

    def require_conversion(self) -> None:
        """Fail while the neurons have a ReLU network's weights."""
        if self._awaits_calibration:
            raise InputError(
                f"{self.pretrained} was trained with ReLU, and needs clips to be converted on. Give the trainer one of "
                "our data modules, or build the backbone with load_backbone(name, clips)."
            )

    @override
    def description(self) -> specs.Spec:
        if isinstance(network := specs.unwrapped(self.backbone), Backbone):
            network.refuse_replaced_layers()
        specs.revise(self, backbone=self.backbone)
        return super().description()

    @override
    def shape_like(self, checkpoint: Checkpoint, resuming: bool) -> None:
        super().shape_like(checkpoint, resuming)
        self._settle(checkpoint.backbone_spec["init_args"])
        # In a resume, no backbone means the default one, unless it would have come from a file that is gone.
        is_open = not self._backbone_is_given and (self._awaits_weights or not resuming)
        if is_open and specs.describe(self.backbone) != checkpoint.backbone:
            self.replace_backbone(specs.build(checkpoint.backbone_spec).to(self.dtype))
        self._awaits_weights = self._awaits_calibration = False

    @override
    def adopt(self, checkpoint: Checkpoint) -> None:
        if self.is_fitting and (data := self.datamodule) is not None:
            data.resume(_past(checkpoint.provenance))
        super().adopt(checkpoint)

    @override
    def take_provenance(self, provenance: Provenance) -> None:
        super().take_provenance(provenance)
        self._awaits_calibration &= not any("converted" in each for each in provenance.history)
        for training in provenance.history[-1:]:
            if backbone := training.get("model", {}).get("init_args", {}).get("backbone"):
                self._settle(backbone["init_args"])

    def replace_backbone(self, backbone: nn.Module) -> None:
        """Take the backbone that a checkpoint describes, or the same one once it is converted."""
        self.backbone = backbone

    @override
    def snapshot(self) -> Checkpoint:
        return replace(super().snapshot(), backbone=specs.describe(self.backbone))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        earlier = self.provenance
        super().on_load_checkpoint(checkpoint)
        changed = any(vars(earlier)[key] != vars(self.provenance)[key] for key in ("clip", "classes", "history"))
        if changed and self.datamodule is not None and not self.is_fitting:
            # Lightning set the data up before it read the checkpoint, with its clips, classes and hold-out.
            self.datamodule.setup(self.trainer.state.fn)

    def begin_results(self, sampling: dict[str, int], allow_seen: bool, gallery: bool = False) -> None:
        """Start a test's `results` with how it samples videos, and with how many of them are not new.

        Those are the videos that this model or an ancestor trained on, or that the `gallery` of training videos holds.
        Unless they are allowed, any is an error. Where none is found but some training is not on record, the count is
        None.
        """
        data = self.datamodule
        plural = (data.medium if data else VIDEOS).plural
        self.results = {"seen_videos": None, **(sampling if plural != IMAGES.plural else {})}
        if data is None:
            return
        known = self.provenance.trained_on.numpy()
        seen = data.seen_in_test(np.union1d(known, data.training_marks("train")) if gallery else known)
        if seen and not allow_seen:
            searched = f", or are among the training {plural} that they would search" if gallery else ""
            raise InputError(
                f"{seen} of the {len(data.video_ids('test'))} test {plural} were trained on by this model or one that "
                f"it started from{searched}, so the score would be too high. Test on {plural} that were held out, or "
                "pass --model.allow_seen_videos true, which results.json records."
            )
        below_root = ([printable(os.path.relpath(path, data.root)) for path in copy[:2]] for copy in data.copies)
        is_on_record = all("data" in training for training in self.provenance.history or [{}])
        self.results["seen_videos"] = seen if seen or is_on_record else None
        self.results["copies"] = [{"scored": a, "trained": b} for a, b in below_root]

    def report(self, metric: HitRates) -> None:
        """Log a test's scores and put them in `results`."""
        scores, per_class = metric.scores()
        metric.reset()
        self.results = {**scores, **self.results, "per_class": per_class}
        self.log_agreed(scores)

    @property
    def datamodule(self) -> Any:
        """The attached data module if it is one of ours, which can name its videos, classes and clips."""
        return clip_data(self.attached_trainer)

    def _settle(self, arguments: Mapping[str, Any]) -> None:
        if self._settle_backbone(arguments):
            self.replace_backbone(self.backbone)

    def _settle_backbone(self, arguments: Mapping[str, Any]) -> bool:
        """The first to name a stem or the channels wins: the user, then saved weights, then the data."""
        if isinstance(network := specs.unwrapped(self.backbone), ResNet):
            network.settle_stem(arguments.get("stem") or "standard")
        return isinstance(network, Backbone) and network.settle_channels(arguments.get("in_channels") or 3)

    def _start_from(self, source: SavedBackbone) -> None:
        self._settle_backbone(source.spec["init_args"])
        source.load_into(self.backbone)
        self._awaits_calibration = source.needs_calibration(self.backbone)
        self.provenance = replace(source.provenance, classes=[])
        for name, saved, given in specs.differences(source.spec, specs.describe(self.backbone), "backbone"):
            if not isinstance(source, OutsideBackbone):  # Such a file names no settings.
                log.info("%s is %s, as given; it was %s in %s.", name, given, saved, self.pretrained)


def _past(provenance: Provenance) -> Past:
    return Past([each["data"] for each in provenance.history if "data" in each], provenance.trained_on.cpu().numpy())
