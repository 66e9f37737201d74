"""A tiny environment whose two actions have unlike, lopsided bounds."""

import gymnasium
import numpy as np
from gymnasium import spaces

from prednext_lightning import TD3

LOW, HIGH = np.array([-1, 2], np.float32), np.array([3, 3], np.float32)
ACTIONS = {
    "bounded": spaces.Box(LOW, HIGH),
    "unbounded": spaces.Box(0, np.inf, (2,)),
    "whole": spaces.Box(0, 5, (2,), np.int64),
}


class Drift(gymnasium.Env):
    """It ends when its first coordinate passes 2."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, actions="bounded"):
        self.action_space = ACTIONS[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal(size=3)
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place = self.place + 0.2 * np.append(action, self.np_random.normal())
        return self.place, -abs(self.place[0]), bool(self.place[0] > 2), False, {}


gymnasium.register("Drift-v0", Drift, max_episode_steps=7)
gymnasium.register("Endless-v0", Drift)
SMALL = {"hidden": (12, 8), "proxy_hidden": (9,), "batch_size": 16, "random_steps": 40, "evaluation_episodes": 2}


def small_td3(framework="vanilla", neuron=None, **options):
    return TD3("Drift-v0", framework, neuron, **SMALL | options)
