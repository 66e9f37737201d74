"""Two other readings of what the PredNext paper leaves open, for the study `motion_choices`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from prednext_lightning import PredNext
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.backbones.motion import Input
from prednext_lightning.neurons import BatchNorm
from prednext_lightning.pretrain.heads import MLP


class SummedPredNext(PredNext):
    """The step loss as a sum over time steps, where PredNext takes their mean."""

    def _predict(self, head: MLP, present: Tensor, future: Tensor) -> Tensor:
        steps = present.shape[1] if present.ndim == 4 else 1
        return steps * super()._predict(head, present, future)


class StepNorm(nn.Module):
    """A BatchNorm for each time step of `[T · B, C, H, W]`."""

    def __init__(self, channels: int, steps: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(BatchNorm(channels) for _ in range(steps))

    def forward(self, x: Tensor) -> Tensor:
        steps: Sequence[Tensor] = x.unflatten(0, (len(self.norms), -1)).unbind()
        return torch.cat([norm(step) for norm, step in zip(self.norms, steps, strict=True)])


class StepNormResNet(SEWResNet):
    """SEW ResNet whose BatchNorms keep the time steps apart. 8 frames have 7 differences."""

    def __init__(self, width: int = 64, input: Input = "rgb", steps: int = 7) -> None:
        super().__init__(width=width, input=input, stem="standard")
        for name, module in list(self.named_modules()):
            if isinstance(module, BatchNorm):
                self.set_submodule(name, StepNorm(module.num_features, steps))
