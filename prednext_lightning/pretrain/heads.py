"""The multi-layer perceptron that serves as every projector and predictor."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from prednext_lightning.errors import InputError
from prednext_lightning.neurons import BatchNorm


class MLP(nn.Module):
    """Linear layers of the given widths, with BatchNorm and ReLU between them.

    It maps `[..., widths[0]]` to `[..., widths[-1]]`. All leading axes, time included, form BatchNorm's batch.
    With `normalise_output`, a BatchNorm without scale or shift follows the last layer.
    """

    def __init__(self, widths: Sequence[int], normalise_output: bool = False) -> None:
        super().__init__()
        if min(widths) < 1:
            raise InputError(f"The widths of a head must be at least 1, not {list(widths)}.")
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths[:-1]):
            layers += [nn.Linear(inputs, outputs, bias=False), BatchNorm(outputs), nn.ReLU(inplace=True)]
        layers.append(last := nn.Linear(widths[-2], widths[-1], bias=not normalise_output))
        # Its many inputs are all positive, so one Adam step shifts every embedding alike. Weights of torch's default
        # size give outputs smaller than that shift, and a cosine loss then spends its first epochs undoing it.
        nn.init.kaiming_normal_(last.weight, mode="fan_out")
        if normalise_output:
            layers.append(BatchNorm(widths[-1], affine=False))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.flatten(0, -2)).unflatten(0, x.shape[:-1])
