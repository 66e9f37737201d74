"""Acting in an environment: one step at a time for training, and whole episodes for a score."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from prednext_lightning.control.replay import ReplayBuffer
from prednext_lightning.data.loading.order import run_seed

log = logging.getLogger(__name__)

type Policy = Callable[[NDArray[Any]], NDArray[Any]]

_EPISODES_AT_ONCE = 32


class Stream(IntEnum):
    """Each use of randomness has its own, so that none depends on how much another has drawn."""

    RANDOM_STEPS, STEP, EPISODE, EVALUATION, TEST = range(5)


def generator(stream: Stream, position: int) -> np.random.Generator:
    """It follows from the run's seed and the position alone, so a resume needs no generator's state."""
    return np.random.default_rng([run_seed(), stream, position])


class Explorer:
    """Steps the training environment into a replay buffer.

    Attributes:
        observation: What the next action answers.
    """

    observation: NDArray[Any]

    def __init__(self, env: Any, buffer: ReplayBuffer) -> None:
        self.env, self.buffer = env, buffer
        self._begin(0)

    def step(self, action: NDArray[Any]) -> None:
        """Act once, and start a new episode if that one has ended."""
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.buffer.add(self.observation, action, reward, observation, terminated)
        self._actions.append(action)
        self.observation = observation
        if terminated or truncated:
            self._begin(self._episode + 1)

    def state_dict(self) -> dict[str, Any]:
        """Gymnasium cannot save a simulator, so this holds the actions that lead to its state."""
        actions, observation = torch.tensor(np.array(self._actions)), torch.tensor(self.observation)
        return {"episode": self._episode, "actions": actions, "observation": observation, **self.buffer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the buffer, and play the current episode again as far as it had come."""
        self.buffer.load_state_dict(state)
        self._begin(state["episode"])
        for action in state["actions"].cpu().numpy():
            self.observation, _, terminated, _, _ = self.env.step(action)
            self._actions.append(action)
            if terminated:
                break
        if not np.array_equal(self.observation, state["observation"].cpu().numpy()):
            log.warning("The environment did not repeat the saved episode, so the run goes on with a new one.")
            self._begin(self._episode + 1)

    def _begin(self, episode: int) -> None:
        self._episode = episode
        self._actions: list[NDArray[Any]] = []
        self.observation = _reset(self.env, Stream.EPISODE, episode)


def returns_of(policy: Policy, open_environment: Callable[[], Any], episodes: int, stream: Stream) -> list[float]:
    """The returns of whole episodes, which start alike at every call."""
    with ExitStack() as stack:
        envs = [stack.enter_context(open_environment()) for _ in range(min(episodes, _EPISODES_AT_ONCE))]
        starts = range(0, episodes, len(envs))
        return [each for first in starts for each in _play(policy, envs[: episodes - first], stream, first)]


def _play(policy: Policy, envs: Sequence[Any], stream: Stream, first: int) -> list[float]:
    """The return of one episode in each environment, numbered from `first`. They share each call of the policy."""
    running = {number: _reset(env, stream, first + number) for number, env in enumerate(envs)}
    returns = [0.0] * len(envs)
    while running:
        for number, action in zip(list(running), policy(np.stack(list(running.values()))), strict=True):
            running[number], reward, terminated, truncated, _ = envs[number].step(action)
            returns[number] += float(reward)
            if terminated or truncated:
                del running[number]
    return returns


def _reset(env: Any, stream: Stream, episode: int) -> NDArray[Any]:
    return env.reset(seed=int(generator(stream, episode).integers(2**31)))[0]
