"""TD3 as a LightningModule. One training step is one action in the environment and one update."""

import copy
import math
import statistics
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Real
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, override

import numpy as np
import torch
from lightning.pytorch.trainer.states import TrainerFn
from numpy.typing import NDArray
from torch import Tensor, nn

from prednext_lightning.control import update
from prednext_lightning.control.environment import open_environment
from prednext_lightning.control.episodes import Explorer, Stream, generator, returns_of
from prednext_lightning.control.networks import Bounds, SpikingActor, perceptron, relu_actor
from prednext_lightning.control.replay import ReplayBuffer
from prednext_lightning.data.loading.order import PositionedByTrainer
from prednext_lightning.data.request import Recipe
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.neurons import PLIF
from prednext_lightning.neurons.template import own_template
from prednext_lightning.tasks.model import Model
from prednext_lightning.tasks.optimisation import move_average

_RECIPE_STEPS = 1_000_000
_SILENT_STEPS = 1000  # The last layer often takes a few hundred to start firing, which merits no warning.
_COUNTS = (
    *("time_steps", "population", "batch_size", "buffer_size", "actor_every", "proxy_steps"),
    *("evaluate_every", "evaluation_episodes", "test_episodes"),
)


class TD3(Model):
    """Learn continuous control with a spiking actor and two ReLU critics. It needs no `--data`.

    Args:
        env: A Gymnasium environment with bounded, continuous actions, such as Hopper-v4.
        framework: What gives the next action in the critics' target. In "vanilla" it is a slow copy of the spiking
            actor, and in "proxy" a ReLU network that imitates it. "ann" is plain TD3 with a ReLU actor.
        neuron: The actor's neuron. Unset, it is PLIF. Unless they are given, it has tau 4, no decay of its input,
            threshold 0.5, a reset that is not detached, and the rectangle surrogate.
        env_options: Arguments for `gymnasium.make`.
        time_steps: The spiking actor's T.
        population: Its neurons for each number of an observation and of an action.
        hidden: The hidden widths of the actor and of each critic.
        lr: Adam's rate for the actor and the critics.
        batch_size: Transitions in an update.
        buffer_size: The most transitions that are kept.
        random_steps: Steps with uniform actions, before the first update. They do not count towards max_steps.
        discount: γ.
        target_rate: The share of the way that a target network moves at each of the actor's updates.
        actor_every: Updates of the critics for each of the actor.
        exploration_noise: The standard deviation of the noise on an action, as a share of the action's limit.
        target_noise: Likewise for the next action in the critics' target.
        target_noise_clip: The bound on that noise.
        proxy_hidden: The proxy's hidden widths.
        proxy_lr: Adam's rate for the proxy.
        proxy_steps: The proxy's steps before each update.
        evaluate_every: Steps between evaluations. They make one epoch, so a checkpoint follows each.
        evaluation_episodes: Noise-free episodes in an evaluation.
        test_episodes: Noise-free episodes in a test, which start otherwise than those of the evaluations.
    """

    makes_own_data = True
    trainer_defaults: ClassVar[Mapping[str, Any]] = {
        "accelerator": "cpu",  # Its steps are too small for a GPU.
        "devices": 1,
        "precision": "32-true",
        "log_every_n_steps": 100,
    }
    neuron_defaults: ClassVar[Mapping[str, Any]] = {
        "tau": 4.0,
        "decay_input": False,
        "detach_reset": False,
        "surrogate": "rectangle",
    }

    def __init__(
        self,
        env: str,
        framework: Literal["vanilla", "proxy", "ann"] = "vanilla",
        neuron: PLIF | nn.Module | None = None,
        env_options: dict[str, Any] | None = None,
        time_steps: int = 5,
        population: int = 10,
        hidden: tuple[int, ...] = (256, 256),
        lr: float = 3e-4,
        batch_size: int = 256,
        buffer_size: int = 1_000_000,
        random_steps: int = 25_000,
        discount: float = 0.99,
        target_rate: float = 0.005,
        actor_every: int = 2,
        exploration_noise: float = 0.1,
        target_noise: float = 0.2,
        target_noise_clip: float = 0.5,
        proxy_hidden: tuple[int, ...] = (512, 512),
        proxy_lr: float = 3e-3,
        proxy_steps: int = 1,
        evaluate_every: int = 5000,
        evaluation_episodes: int = 10,
        test_episodes: int = 10,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = _checked({name: value for name, value in locals().items() if isinstance(value, Real)})
        if framework not in ("vanilla", "proxy", "ann"):
            raise InputError(f"framework must be vanilla, proxy or ann, not {framework!r}.")
        if framework == "ann" and neuron is not None:
            raise InputError("The ann framework has a ReLU actor. Leave out --model.neuron.")
        if min((*hidden, *proxy_hidden), default=1) < 1:
            raise InputError(f"A hidden width must be at least 1: got {list(hidden)} and {list(proxy_hidden)}.")
        self.framework = framework
        self.open_environment = partial(open_environment, env, env_options)
        with self.open_environment() as example:
            observations, space = example.observation_space.shape[0], example.action_space
        self.sizes = observations, len(space.low)
        self.bounds = Bounds(*(torch.tensor(each, dtype=torch.float32) for each in (space.low, space.high)))

        # The critics come first, so that one seed starts them alike in every framework.
        self.critics: Any = nn.ModuleList(perceptron(sum(self.sizes), *hidden, 1) for _ in range(2))
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        if framework == "ann":
            self.actor: nn.Module = relu_actor(observations, self.bounds, hidden)
        else:
            template: Any = own_template(self, PLIF() if neuron is None else neuron, self.neuron_defaults)
            self.actor = SpikingActor(observations, self.bounds, template, hidden, population, time_steps)
        if framework == "proxy":
            self.target_actor: nn.Module = relu_actor(observations, self.bounds, proxy_hidden)
        else:
            self.target_actor = copy.deepcopy(self.actor).requires_grad_(False)
        self.explorer: Any = None

    def forward(self, observations: Tensor) -> Tensor:
        """The noise-free actions `[B, A]` for observations `[B, D]`."""
        return self.actor(observations)

    def act(self, observations: NDArray[Any], noise: NDArray[Any] | None = None) -> NDArray[Any]:
        """The same for arrays: one observation or several. `noise` is in units of each action's limit."""
        with torch.no_grad(), self._full_precision():
            actions = self(self._tensor(observations).reshape(-1, self.sizes[0]))
            if noise is not None:
                actions = self.bounds.perturb(actions, self._tensor(noise))
        return actions.cpu().numpy().reshape(*np.shape(observations)[:-1], -1)

    def update(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """One update from the replay buffer: the proxy, the critics, and at its turn the actor and the targets."""
        settings, losses = self.settings, {}
        optimizers: Any = self.trainer.optimizers
        sample = partial(self.explorer.buffer.sample, settings.batch_size, rng, self.bounds.limit)
        for _ in range(settings.proxy_steps if self.framework == "proxy" else 0):
            loss = update.proxy_loss(self.target_actor, self.actor, sample().observations)
            losses["proxy_loss"] = update.descend(optimizers[2], loss)

        batch = sample()
        noise = rng.normal(0, settings.target_noise, batch.actions.shape)
        noise = noise.clip(-settings.target_noise_clip, settings.target_noise_clip)
        with torch.no_grad():
            next_actions = self.bounds.perturb(self.target_actor(batch.next_observations), self._tensor(noise))
        loss = update.critic_loss(self.critics, self.target_critics, batch, next_actions, settings.discount)
        losses["critic_loss"] = loss.detach()
        # This one step goes through Lightning, which counts it as the global step.
        counted: Any = self.optimizers()[0]  # type: ignore[index]
        counted.zero_grad()
        self.manual_backward(loss)
        counted.step()

        if self.global_step % settings.actor_every == 0:
            loss = update.actor_loss(self.actor, self.critics[0], batch.observations)
            losses["actor_loss"] = update.descend(optimizers[1], loss)
            move_average(self.target_critics, self.critics, 1 - settings.target_rate)
            if self.framework != "proxy":
                move_average(self.target_actor, self.actor, 1 - settings.target_rate)
        return losses

    @override
    def training_record(self) -> dict[str, Any]:
        return super().training_record() | {"optimiser": {"lr": self.settings.lr}}

    @override
    def recipe_length(self, recipe: Recipe) -> dict[str, Any]:
        return {"max_epochs": -1, "max_steps": _RECIPE_STEPS}

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1:
            raise InputError("TD3 runs on one device. Give --trainer.devices 1, and other seeds the other devices.")
        if self.trainer.datamodule is not None:  # type: ignore[attr-defined]
            raise InputError("TD3 gathers its own data. Leave out --data.")
        if stage == TrainerFn.FITTING:
            self.explorer = Explorer(self.open_environment(), ReplayBuffer(self.settings.buffer_size, *self.sizes))
        super().setup(stage)

    def teardown(self, stage: str) -> None:
        if stage == TrainerFn.FITTING:
            self.explorer.env.close()

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        rates = {self.critics: self.settings.lr, self.actor: self.settings.lr}
        if self.framework == "proxy":
            rates[self.target_actor] = self.settings.proxy_lr
        return [torch.optim.Adam(network.parameters(), lr, fused=True) for network, lr in rates.items()]

    def train_dataloader(self) -> _Ticks:
        return _Ticks(self.settings.evaluate_every)

    def test_dataloader(self) -> _Ticks:
        return _Ticks(1)

    def on_train_start(self) -> None:
        super().on_train_start()
        rng, space = generator(Stream.RANDOM_STEPS, 0), self.explorer.env.action_space
        while self.explorer.buffer.added < self.settings.random_steps:
            self.explorer.step(rng.uniform(space.low, space.high).astype(np.float32))

    def training_step(self, batch: int, batch_idx: int) -> dict[str, bool]:
        step, rng = self.global_step, generator(Stream.STEP, self.global_step)
        noise = rng.normal(0, self.settings.exploration_noise, self.sizes[1])
        self.explorer.step(self.act(self.explorer.observation, noise))
        with self._full_precision():
            losses = self.update(rng)
        log_every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if log_every and (step + 1) % log_every == 0:
            self._record({name: loss.item() for name, loss in losses.items()}, step)
        if (step + 1) % self.settings.evaluate_every == 0 or step + 1 == self.trainer.max_steps:
            returns = returns_of(self.act, self.open_environment, self.settings.evaluation_episodes, Stream.EVALUATION)
            score = statistics.fmean(returns)
            self._record({"return": score}, step)
            self.log("return", score, prog_bar=True, logger=False)
        return {"may_be_silent": self.global_step < _SILENT_STEPS}

    def test_step(self, batch: int, batch_idx: int) -> None:
        if not self.provenance.history:
            raise InputError("This TD3 has not been trained. Give its checkpoint as --ckpt_path.")
        returns = returns_of(self.act, self.open_environment, self.settings.test_episodes, Stream.TEST)
        scores = {
            "episodes": len(returns),
            "return": statistics.fmean(returns),
            "return_std": statistics.pstdev(returns),
        }
        self.results = {**scores, "returns": returns, "precision": f"{8 * self.bounds.limit.itemsize}-true"}
        self.log_dict({name: float(value) for name, value in scores.items()}, batch_size=1)

    def snapshot(self) -> Checkpoint:
        checkpoint = super().snapshot()
        if self.explorer is not None:
            checkpoint.progress["experience"] = self.explorer.state_dict()
        return checkpoint

    def adopt(self, checkpoint: Checkpoint) -> None:
        super().adopt(checkpoint)
        if self.is_fitting:
            self.explorer.load_state_dict(checkpoint.progress["experience"])

    def _record(self, values: dict[str, float], step: int) -> None:
        """Straight to the loggers: `self.log` writes only on Lightning's own logging steps."""
        if faults := [name for name, value in values.items() if not np.isfinite(value)]:
            raise TrainingError(
                f"{faults[0]} turned {values[faults[0]]} at step {step}. The last checkpoint is untouched. Check the "
                "environment's observations and rewards, or try a lower --model.lr."
            )
        for logger in self.loggers:
            logger.log_metrics(values, step)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array).to(self.bounds.limit)

    def _full_precision(self) -> torch.autocast:
        """In bfloat16 a value of 300 moves in steps of 2, which would hide a reward of 1."""
        return torch.autocast(self.device.type, enabled=False)


class _Ticks(PositionedByTrainer):
    """A loader whose batches say nothing, since the model makes its own."""

    def __init__(self, length: int) -> None:
        self.length = length

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.length))


def _checked(numbers: dict[str, Any]) -> SimpleNamespace:
    for name, value in numbers.items():
        least = 1 if name in _COUNTS else 0
        most = 1 if name in ("discount", "target_rate") else math.inf
        if not least <= value <= most:
            raise InputError(f"{name} must be at least {least}{' and at most 1' * (most == 1)}, not {value}.")
    return SimpleNamespace(**numbers)
