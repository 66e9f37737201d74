"""Opening a Gymnasium environment, and refusing one that TD3 cannot act in."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from prednext_lightning.errors import InputError

MAX_OBSERVATION = 4096


def open_environment(name: str, options: Mapping[str, Any] | None) -> Any:
    """The environment, with flat observations and flat, bounded actions."""
    import gymnasium
    from gymnasium import spaces, wrappers

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")  # The paper's tasks are the v4 ones.
            env = gymnasium.make(name, **(options or {}))
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        lacks_mujoco = "mujoco is not installed" in str(error).lower()
        reason = "it needs MuJoCo. Run: pip install 'gymnasium[mujoco]'" if lacks_mujoco else error
        raise InputError(f"Cannot open the environment {name}: {reason}") from None
    actions = env.action_space
    if not (isinstance(actions, spaces.Box) and np.issubdtype(actions.dtype or int, np.floating)):
        raise InputError(f"TD3 needs continuous actions, and {name} has {actions}. Try Pendulum-v1 or Hopper-v4.")
    if not actions.is_bounded():
        raise InputError(f"TD3 needs bounded actions, and {name} has the unbounded {actions}. Give it limits.")
    if env.spec is None or env.spec.max_episode_steps is None:
        raise InputError(
            f"{name} has no time limit, so an evaluation might never end. "
            "Give one, as in --model.env_options.max_episode_steps 1000."
        )
    observations = env.observation_space
    if not observations.is_np_flattenable or spaces.flatdim(observations) > MAX_OBSERVATION:
        raise InputError(f"An observation must be at most {MAX_OBSERVATION} numbers, and {name} has {observations}.")
    flat = spaces.Box(actions.low.ravel(), actions.high.ravel(), dtype=actions.dtype)
    env = wrappers.TransformAction(env, lambda action: action.reshape(actions.shape).astype(actions.dtype), flat)
    return wrappers.FlattenObservation(env)
