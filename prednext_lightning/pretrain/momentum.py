"""The slowly moving copy of the encoder that gives MoCo its keys and BYOL its targets."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons.joining import on_each
from prednext_lightning.pretrain.base import Objective
from prednext_lightning.pretrain.pieces import in_pieces
from prednext_lightning.tasks.optimisation import move_average


class MomentumObjective(Objective):
    """An objective with a target encoder, which follows the online one once per optimiser step."""

    def __init__(self, projector_widths: Sequence[int], momentum: float, **kwargs: Any) -> None:
        if not 0 <= momentum <= 1:
            raise InputError(f"momentum must lie from 0 to 1, not at {momentum}.")
        super().__init__(projector_widths, **kwargs)
        self.momentum = momentum
        self.target = self._copy_encoder()

    def replace_backbone(self, backbone: nn.Module) -> None:
        super().replace_backbone(backbone)
        self.target = self._copy_encoder()

    @torch.no_grad()
    def targets(self, clips: Sequence[Tensor]) -> list[Tensor]:
        """The target encoder's projection `[B, d]` of each view, averaged over time."""
        backbone, projector = self.target.children()
        if self.piece_size is None:
            features = on_each(backbone, clips, 1)
        else:
            features = [torch.cat(in_pieces(backbone, backbone, view, self.piece_size), 1) for view in clips]
        return [at_least_float32(each).mean(dim=0) for each in on_each(projector, features, 1)]

    def update_target(self) -> None:
        """`target ← momentum · target + (1 - momentum) · online`."""
        move_average(self.target, nn.Sequential(self.backbone, self.projector), self.momentum)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        self.update_target()

    def _copy_encoder(self) -> nn.Module:
        return copy.deepcopy(nn.Sequential(self.backbone, self.projector)).requires_grad_(False)
