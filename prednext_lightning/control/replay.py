"""The latest transitions, in the CPU's memory."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from prednext_lightning.errors import InputError


class Transitions(NamedTuple):
    """Some steps of an environment. `continues` is 0 where the episode ended for a reason other than its time limit."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    continues: Tensor


class ReplayBuffer:
    """A ring of float32 rows. Its memory is taken as it fills."""

    def __init__(self, capacity: int, observations: int, actions: int) -> None:
        self._widths = [observations, actions, 1, observations, 1]
        try:
            self._rows = np.empty((capacity, sum(self._widths)), np.float32)
        except MemoryError as error:
            raise InputError(f"The replay buffer does not fit: {error}. Lower --model.buffer_size.") from None
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self._rows))

    def add(self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool) -> None:
        """Store one step, over the oldest if there is no room."""
        parts = observation, action, [reward], next_observation, [not terminated]
        self._rows[self.added % len(self._rows)] = np.concatenate(parts)
        self.added += 1

    def sample(self, count: int, rng: np.random.Generator, like: Tensor) -> Transitions:
        """Uniform draws with replacement, with the device and dtype of `like`."""
        rows = torch.from_numpy(self._rows[rng.integers(len(self), size=count)]).to(like)
        return Transitions(*rows.split(self._widths, dim=1))

    def state_dict(self) -> dict[str, Any]:
        """The rows that are in use."""
        return {"rows": torch.from_numpy(self._rows[: len(self)]), "added": self.added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take over what `state_dict` gave."""
        self.added = state["added"]
        self._rows[: len(self)] = state["rows"].cpu().numpy()
