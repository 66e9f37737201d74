"""One network for how things look, beside one for how they move."""

from typing import Literal, override

import torch
from torch import Tensor, nn

from prednext_lightning.backbones.base import Backbone
from prednext_lightning.backbones.converted import ConvertedResNet
from prednext_lightning.backbones.motion import from_the_start
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons import RoundingIF, streaming


class TwoStream(Backbone):
    """Both networks' features side by side: `[T, B, C, H, W]` to `[T, B, D₁ + D₂]`."""

    def __init__(
        self,
        depth: Literal[18, 34, 50] = 18,
        width: int = 64,
        neuron: RoundingIF | nn.ReLU | None = None,
        every: int = 4,
        appearance: Backbone | None = None,
        motion: Backbone | None = None,
    ) -> None:
        """
        Args:
            depth: That of both ConvertedResNets, which a ReLU ResNet as `pretrained` starts.
            width: Their width.
            neuron: Their neuron.
            every: The appearance network runs on one frame in this many, and its features stand until the next.
            appearance: Another network in place of the first.
            motion: Another in place of the second, with input="difference".
        """
        super().__init__()
        if every < 1:
            raise InputError(f"every must be at least 1, not {every}.")
        if appearance and motion and (depth, width, neuron) != (18, 64, None):
            raise InputError("TwoStream's own depth, width and neuron do not reach the networks that you give it.")
        self.appearance = appearance or ConvertedResNet(depth, width, neuron)
        self.motion = motion or ConvertedResNet(depth, width, neuron, input="difference")
        if vars(self.motion).get("input") == "rgb":
            raise InputError("TwoStream's motion network would see no motion. Give it input=difference.")
        self.every, self.out_features = every, self.appearance.out_features + self.motion.out_features
        self.note_layers()

    def forward(self, clips: Tensor) -> Tensor:
        if carry := streaming.current():
            return torch.cat([self._standing_looks(clips, carry), self.motion(clips)], dim=-1)
        looks = self.appearance(clips[:: self.every]).repeat_interleave(self.every, dim=0)
        moves = self.motion(clips)
        return torch.cat([looks[: len(clips)], moves if len(moves) == len(clips) else from_the_start(moves)], dim=-1)

    def _standing_looks(self, frames: Tensor, carry: streaming.Carry) -> Tensor:
        none = at_least_float32(frames.new_zeros(frames.shape[1], self.appearance.out_features))
        phase = carry.swap(self, "phase", none[:, 0], lambda phase: (phase + 1) * (phase + 1 < self.every))
        key, earlier = carry.take(self, "looks", none)
        looks = carry.where(phase == 0, lambda: self.appearance(frames), (none if earlier is None else earlier)[None])
        carry.after[key] = looks[0].to(none.dtype)
        return looks

    @override
    def new_head(self, classes: int) -> nn.Module:
        return StreamHeads([self.appearance.out_features, self.motion.out_features], classes)


class StreamHeads(nn.ModuleList):
    """A linear head for each stream. Under one joint loss, the stream that overfits first would starve the other."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__(nn.Linear(width, classes) for width in widths)
        self.widths = widths

    def forward(self, features: Tensor) -> Tensor:
        """The mean of the streams' logits."""
        return self.apart(features).mean(dim=0)

    def apart(self, features: Tensor) -> Tensor:
        """Each stream's own logits, `[streams, ..., classes]`."""
        return torch.stack([head(own) for head, own in zip(self, features.split(self.widths, dim=-1), strict=True)])
