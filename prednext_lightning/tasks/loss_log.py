"""Each step's losses once they reach the host: whether they are finite, and their means over the epoch."""

import math
from typing import Any

from torch import Tensor

from prednext_lightning.errors import TrainingError
from prednext_lightning.metrics.lagged import Lagged


class LossLog:
    """
    Attributes:
        latest: The newest losses that have arrived. From a GPU they are a step old.
    """

    def __init__(self, totals: dict[str, tuple[float, int]] | None = None) -> None:
        self.latest: dict[str, float] = {}
        self._totals, self._lagged = dict(totals or {}), Lagged()

    def add(self, names: list[str], values: Tensor, when: str) -> None:
        """Take one step's losses."""
        self._receive(self._lagged.push(values, (names, when)))

    def totals(self) -> dict[str, tuple[float, int]]:
        """Each loss's sum and count so far."""
        self._receive(self._lagged.drain())
        return dict(self._totals)

    def _receive(self, arrived: list[tuple[list[float], Any]]) -> None:
        for values, (names, when) in arrived:
            self.latest = dict(zip(names, values, strict=True))
            for name, value in self.latest.items():
                if not math.isfinite(value):
                    raise TrainingError(
                        f"{name} turned {value} at {when}. The last checkpoint is untouched. Try a lower --model.lr, "
                        "or bf16-mixed in place of 16-mixed."
                    )
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = total + value, count + 1
