"""Reads a GPU's numbers one step late, so that the host never waits for work that it has only just queued."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prednext_lightning import distributed


class Lagged:
    """Values on their way to the host, each with a label. Those on the CPU arrive at once."""

    def __init__(self) -> None:
        self._pending: tuple[Tensor, Any, torch.cuda.Event] | None = None

    def push(self, values: Tensor, label: Any = None) -> list[tuple[list[Any], Any]]:
        """Send `values`, and return what has arrived."""
        arrived = self.drain()
        if not values.is_cuda:
            return [*arrived, (values.tolist(), label)]
        self._pending = (
            values.to("cpu", non_blocking=True),
            label,
            torch.cuda.current_stream(values.device).record_event(),
        )
        return arrived

    def drain(self) -> list[tuple[list[Any], Any]]:
        """Wait for what is still on its way."""
        pending, self._pending = self._pending, None
        if pending is None:
            return []
        values, label, copied = pending
        copied.synchronize()
        return [(values.tolist(), label)]

    def __getstate__(self) -> dict[str, Any]:
        return {"_pending": None}  # An event cannot be copied.


class Agreement:
    """The greatest of the ranks' flags. Every rank learns it at the same step: on several GPUs, the next one."""

    def __init__(self) -> None:
        self._lagged = Lagged()

    def on(self, flags: Sequence[int], device: torch.device, now: bool = False) -> list[int]:
        """Share this rank's flags, and return the newest that are agreed. `now` waits for these."""
        if distributed.world_size() == 1:
            return list(flags)
        everyone = distributed.gather(torch.tensor([flags]).to(device, non_blocking=True))
        arrived = self._lagged.push(everyone.amax(dim=0)) + (self._lagged.drain() if now else [])
        return arrived[-1][0] if arrived else [0] * len(flags)

    def outstanding(self) -> list[int]:
        """Wait for the flags that are still on their way, if any are."""
        return [flag for flags, _ in self._lagged.drain() for flag in flags]
