"""What a network sees of a clip: its frames, their differences, or both."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from prednext_lightning.errors import InputError
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons import streaming

type Input = Literal["rgb", "difference", "both"]

_NOISE = 0.02  # keeps a still scene's noise small


def input_channels(input: Input, channels: int) -> int:
    """The channels that `as_input` makes of a frame's."""
    if input not in get_args(Input.__value__):
        raise InputError(f"input must be 'rgb', 'difference' or 'both', not {input!r}.")
    return 2 * channels if input == "both" else channels


def on_input(network: Any, clips: Tensor, run: Callable[[Tensor], Tensor]) -> Tensor:
    """The features that `run` gives for `as_input`. In a stream of differences, those of the first frame are zeros."""
    if network.input == "rgb" or (carry := streaming.current()) is None:
        return run(as_input(clips, network.input))
    frame = at_least_float32(clips[0])
    one = frame.new_ones(frame.shape[0], 1, 1, 1)
    seen = carry.swap(network, "frames", one, lambda count: count + 1)
    change = (frame - carry.swap(network, "frame", frame, lambda _: frame.clone())) * seen.clamp(max=1)
    added = change.square().mean((1, 2, 3), keepdim=True)
    power = (carry.swap(network, "power", one, lambda total: total + added) + added) / seen.clamp(min=1)
    motion = _scaled(change, power)[None].to(clips.dtype)
    if network.input == "both":
        return run(torch.cat([clips, motion], dim=2))
    return carry.where(
        seen.flatten() > 0, lambda: run(motion), clips.new_zeros(1, frame.shape[0], network.out_features)
    )


def as_input(clips: Tensor, input: Input) -> Tensor:
    """Clips `[T, B, C, H, W]` as the first convolution takes them. Differences alone start at the second step."""
    if input == "rgb":
        return clips
    if len(clips) < 2 or clips.stride(0) == 0:
        raise InputError(f"input={input} needs clips of two frames or more, and a still image has no motion.")
    motion = differences(clips)
    return motion if input == "difference" else torch.cat([clips, from_the_start(motion)], dim=2)


def from_the_start(motion: Tensor) -> Tensor:
    """With zeros for the first frame, which has no difference."""
    return torch.cat([torch.zeros_like(motion[:1]), motion])


def differences(clips: Tensor) -> Tensor:
    """Each later frame less the one before it, over the root mean square of the differences so far."""
    change = at_least_float32(clips).movedim(2, -1).diff(dim=0)  # channels last, as the convolution wants them
    seen = torch.arange(1, len(clips), device=clips.device).view(-1, 1, 1, 1, 1)
    # No later frame has a say, so a longer clip starts with the same values.
    power = change.detach().square().mean((2, 3, 4), keepdim=True).cumsum(0) / seen
    return _scaled(change, power).movedim(-1, 2).to(clips.dtype)


def _scaled(change: Tensor, power: Tensor) -> Tensor:
    return change / (power.sqrt() + _NOISE)
