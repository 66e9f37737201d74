"""A frozen image model teaches a spiking backbone, frame by frame and without labels."""

from collections.abc import Mapping, Sequence
from typing import Any, override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones.converted import ConvertedResNet
from prednext_lightning.errors import InputError
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.neurons import BatchNorm
from prednext_lightning.pretrain.teacher import Teacher
from prednext_lightning.tasks.auxiliary import AuxiliaryLoss, Encoding

_NEEDS_TEACHER = (
    "Only one network that was converted from ReLU weights has a teacher of its own. Name another, as in "
    "--model.auxiliary.teacher timm/resnet18.tv_in1k."
)


class Distillation(AuxiliaryLoss):
    """`L = L_own + β E`, with `E` the squared error against a teacher, as a share of the teacher's own size.

    A named teacher's features of a frame, standardised over the batch, are matched by a linear head at that step.
    With none, a converted network matches each stage of the ReLU network that it came from, as a mean over time.

    Args:
        teacher: A timm model, such as timm/vit_small_patch14_dinov2.lvd142m. No checkpoint holds it.
        beta: β.
        frames: A named teacher sees only this many frames of each clip, which saves time. Unset, it sees all.
        size: It sees them at this many pixels a side. Unset, that is the clip's size.
        teacher_dim: The width of its features. It is looked up, and then saved, so that a checkpoint needs no teacher.
    """

    def __init__(
        self,
        teacher: str | None = None,
        beta: float = 1.0,
        frames: int | None = None,
        size: int | None = None,
        teacher_dim: int | None = None,
    ) -> None:
        super().__init__()
        if not (beta >= 0 and (frames is None or frames >= 1) and (size is None or size >= 1)):
            raise InputError(
                f"Distillation needs beta >= 0, frames >= 1 and size >= 1: got {beta}, {frames} and {size}."
            )
        if teacher is None and (frames or size):
            raise InputError("Distillation's frames and size need a teacher. A network's own source sees what it sees.")
        self.teacher, self.beta, self.frames, self.size = teacher, beta, frames, size
        self.needs_maps = teacher is None
        self._teachers: list[Any] = []  # A list hides it from the state dict, the optimiser and DDP.
        self.teacher_dim: int | None = teacher_dim or (self._named_teacher().out_features if teacher else None)
        specs.revise(self, teacher_dim=self.teacher_dim)

    @override
    def setup(self, feature_dim: int, projection_dim: int) -> None:
        if self.teacher_dim is not None:
            self.head = nn.Sequential(
                BatchNorm(feature_dim, affine=False), last := nn.Linear(feature_dim, self.teacher_dim, bias=False)
            )
            nn.init.zeros_(last.weight)  # A random head would first scramble a pretrained backbone.
            self.standardise = BatchNorm(self.teacher_dim, affine=False)

    @override
    def on_fit_start(self, history: Sequence[Mapping[str, Any]]) -> None:
        if self.teacher is None:
            network = history[-1]["model"]["init_args"]["backbone"]
            if "converted" not in history[0] or not issubclass(specs.module_class(network), ConvertedResNet):
                raise InputError(_NEEDS_TEACHER)
            self._teachers = [specs.build(network, neuron=nn.ReLU())]
            read_backbone(history[0]["weights"]).load_into(self._teachers[0])

    @override
    def on_loss(self, loss: Tensor, views: Sequence[Encoding], next_views: Sequence[Encoding] = ()) -> Tensor:
        errors = map(self._stage_error if self.teacher is None else self._feature_error, views)
        error = torch.stack(list(errors)).mean()
        self.terms = {"distillation_loss": error.detach()}
        return loss + self.beta * error

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_teachers": []}

    def _named_teacher(self) -> Teacher:
        self._teachers = self._teachers or [Teacher(str(self.teacher))]
        return self._teachers[0]

    def _feature_error(self, view: Encoding) -> Tensor:
        if view.clips is None:
            raise InputError("Distillation needs each Encoding's clips.")
        length = len(view.features)  # Differences start at the second frame.
        every = max(1, length // (self.frames or length))
        steps = slice((length - 1) % every, None, every)  # up to the last, when the neurons have seen most
        with torch.no_grad():
            taught = self._named_teacher().to(view.clips)(view.clips[-length:][steps].flatten(0, 1), self.size)
            target = self.standardise(taught.to(view.features.dtype))
        return F.mse_loss(self.head(view.features[steps].flatten(0, 1)).to(target.dtype), target)

    def _stage_error(self, view: Encoding) -> Tensor:
        if not self._teachers:
            raise InputError(_NEEDS_TEACHER)
        with torch.no_grad():
            _, targets = self._teachers[0].to(view.clips).features_and_maps(view.clips)
        pairs = zip(view.maps, targets, strict=True)
        return torch.stack([(own - target).square().sum() / target.square().sum() for own, target in pairs]).mean()
