"""The base of the neurons: a module that maps a whole sequence `[T, ...]` to spikes, from rest, and keeps no state."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from prednext_lightning.errors import InputError
from prednext_lightning.jit.choice import why_no_kernels
from prednext_lightning.jit.operators import constant
from prednext_lightning.jit.trust import why_untrusted
from prednext_lightning.metrics.similarity import at_least_float32
from prednext_lightning.neurons import recurrence, streaming
from prednext_lightning.neurons.kernels import fused, ops
from prednext_lightning.neurons.settings import keep_settings
from prednext_lightning.specs import Recorded, plain_attributes

type Reset = Literal["hard", "soft"]
type Surrogate = Literal["atan", "sigmoid", "rectangle"]

_RULE_METHODS = frozenset({"charge", "fire", "step", "forward", "coefficients"})
_DEFAULT_ALPHA = {"atan": 2.0, "sigmoid": 4.0, "rectangle": 1.0}
MOST_LEVELS = 15  # the pooling kernel packs a count into four bits


class State(NamedTuple):
    """What one time step hands to the next: the membrane, the prediction and CLIF's complementary potential."""

    v: Tensor
    p: Tensor
    c: Tensor


class Coefficients(NamedTuple):
    """The numbers of the recurrence. Learned ones are 0-d tensors."""

    keep: float | Tensor
    gain: float | Tensor
    leak: float | Tensor
    rate: float | Tensor
    threshold: float
    height: float
    width: float
    levels: float = 1.0
    half: float = 0.5


class Neuron(Recorded):
    """The base of the built-in neurons. A subclass may override `charge`, `fire`, `step` or `coefficients`."""

    complementary = False
    always_rounds = False

    def __init__(
        self,
        *,
        v_threshold: float | None = None,
        self_prediction: bool = False,
        tau_p: float = 0.5,
        detach_prediction: bool = False,
        reset: Reset = "hard",
        detach_reset: bool = True,
        surrogate: Surrogate = "atan",
        alpha: float | None = None,
        levels: int = 1,
        step_mode: Literal["m"] = "m",
    ) -> None:
        """
        Args:
            v_threshold: The firing threshold. Unset, it is 0.5 in a video backbone and 1 elsewhere.
            self_prediction: Whether a running mean of the neuron's prediction error is added to its input.
            tau_p: The rate of that mean, between 0 and 1, which learning starts from.
            detach_prediction: Whether the gradient ignores the spike's part in the prediction error (an ablation).
            reset: A spike sets the membrane to 0 (hard) or takes the threshold from it (soft).
            detach_reset: Whether the gradient ignores the spike's part in the reset.
            surrogate: What stands in for the spike's derivative.
            alpha: The surrogate's sharpness, as in SpikingJelly. Unset, it is the one that gives a peak of 1.
            levels: The most spikes in one time step. Above 1, the neuron sends its membrane in thresholds, rounded,
                and keeps the remainder; `reset` and the surrogate then do not apply.
            step_mode: Accepted for SpikingJelly's models, which pass it to their neurons.
        """
        super().__init__()
        _require(reset in ("hard", "soft"), f"reset must be 'hard' or 'soft', not {reset!r}.")
        _require(surrogate in _DEFAULT_ALPHA, f"surrogate must be one of {list(_DEFAULT_ALPHA)}, not {surrogate!r}.")
        _require(v_threshold is None or 0 < v_threshold < math.inf, f"v_threshold must be above 0, not {v_threshold}.")
        _require(alpha is None or 0 < alpha < math.inf, f"alpha must be above 0, not {alpha}.")
        _require(0 < tau_p < 1, f"tau_p is a rate and must lie between 0 and 1, not {tau_p}.")
        _require(self_prediction or not detach_prediction, "detach_prediction needs self_prediction=True.")
        self._as_built = keep_settings(self)
        self.given_threshold, self._default_threshold = v_threshold, 1.0
        self.self_prediction, self.detach_prediction = self_prediction, detach_prediction
        self.soft_reset, self.detach_reset = reset == "soft", detach_reset
        self.surrogate, self.alpha = surrogate, alpha or _DEFAULT_ALPHA[surrogate]
        self.step_mode, self.levels = step_mode, levels
        if self_prediction:
            self.w_p = logit_parameter(tau_p)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "levels":
            _require(value in range(1, MOST_LEVELS + 1), f"levels must be from 1 to {MOST_LEVELS}, not {value}.")
        if name != "training" and name in (before := plain_attributes(self)):
            self._as_built.setdefault(name, before[name])
        super().__setattr__(name, value)

    @property
    def v_threshold(self) -> float:
        """The threshold that was given, or else the default of the network that the neuron is in."""
        return self._default_threshold if self.given_threshold is None else self.given_threshold

    @v_threshold.setter
    def v_threshold(self, value: float) -> None:
        self.given_threshold = value

    @property
    def tau_p(self) -> Tensor:
        """The rate of the self-prediction, as learned so far."""
        return fraction(self.w_p).detach()

    @property
    def step_mode(self) -> str:
        """Always "m", in SpikingJelly's terms."""
        return "m"

    @step_mode.setter
    def step_mode(self, value: str) -> None:
        _require(value == "m", f"{type(self).__name__} takes whole sequences [T, ...]. Use step_mode='m'.")

    @property
    def rule(self) -> recurrence.Rule:
        rounds = self.always_rounds or self.levels > 1
        return recurrence.Rule(
            self.soft_reset or rounds,
            self.detach_reset,
            self.complementary,
            self.self_prediction,
            self.detach_prediction,
            self.surrogate == "atan",
            self.surrogate == "sigmoid",
            rounds,
            self.always_rounds,
        )

    def leakage(self) -> tuple[float | Tensor, float | Tensor, float | Tensor]:
        """`(keep, gain, 1 / τ)`, which is where the kinds of neuron differ. Each is one number for the layer."""
        return 1.0, 1.0, 1.0

    def coefficients(self) -> Coefficients:
        rate = fraction(self.w_p) if self.self_prediction else 0.0
        height, width = {
            "atan": (self.alpha / 2, 2 / (math.pi * self.alpha)),
            "sigmoid": (self.alpha / 4, 1 / self.alpha),
            "rectangle": (self.alpha, 0.5 / self.alpha),
        }[self.surrogate]
        return Coefficients(*self.leakage(), rate, self.v_threshold, height, width, float(self.levels))

    def charge(self, x: Tensor, state: State, k: Coefficients) -> Tensor:
        """The membrane after the input `x` of one time step."""
        return recurrence.charge(x, state.v, state.p, k, self.rule)

    def fire(self, h: Tensor, k: Coefficients) -> Tensor:
        """The spikes of the membrane `h`, with the surrogate gradient."""
        u = recurrence.drive(h, k, self.rule)
        return _Spike.apply(u, (0.0,) * 5 + k[5:], self.rule) if u.requires_grad else recurrence.spikes(u, k, self.rule)

    def step(self, x: Tensor, state: State, k: Coefficients) -> tuple[Tensor, State]:
        """One time step: the spikes and the next state."""
        h = self.charge(x, state, k)
        s = self.fire(h, k)
        return s, State(*recurrence.settle(x, h, s, state.p, state.c, k, self.rule))

    def forward(self, x: Tensor) -> Tensor:
        """Spikes of the shape and dtype of `x`, which is `[T, ...]`."""
        if x.ndim == 0 or x.shape[0] == 0 or not x.is_floating_point():
            raise InputError(f"A neuron takes a float tensor [T, ...] with T ≥ 1, not {x.dtype} {list(x.shape)}.")
        if x.numel() == 0 or (k := self.kernel_coefficients(x.device, x.dtype, "neuron")) is None:
            return self._loop(x)
        if carry := streaming.current():
            y = x.movedim(2, -1) if x.ndim > 3 else x
            spikes = ops.advance(y, k, self.rule, None, None, None, False, self.carried(carry, y))[0]
            return spikes.movedim(-1, 2) if x.ndim > 3 else spikes
        return fused.fire_alone(x, k, self.rule)

    def carried(self, carry: streaming.Carry, y: Tensor) -> recurrence.States:
        """The kernels' `states` for an input `y` that has its channels last. They are entered in `carry`."""
        before: dict[str, Tensor] = {}
        after: dict[str, Tensor] = {}
        for name in recurrence.variables(self.rule):
            after[name] = y.new_empty(y.shape[1:], dtype=ops.state_dtype(y))
            shown = after[name].movedim(-1, 1) if y.ndim > 3 else after[name]
            key, value = carry.take(self, name, shown)
            carry.after[key] = shown
            if value is not None:
                before[name] = (value.movedim(1, -1) if y.ndim > 3 else value).contiguous()
        return tuple(each.get(name) for each in (before, after) for name in State._fields)

    def why_unfused(self, device: torch.device) -> str | None:
        """Why this neuron runs as a loop in PyTorch on `device`, or None if the kernels run it."""
        return f"{type(self).__name__} has a rule of its own" if self._has_own_rule else why_no_kernels(device)

    @property
    def _has_own_rule(self) -> bool:
        overriders = (self, *type(self).__mro__[: type(self).__mro__.index(Neuron)])
        return any(not _RULE_METHODS.isdisjoint(vars(each)) for each in overriders)

    def kernel_coefficients(
        self, device: torch.device, dtype: torch.dtype, check: Literal["neuron", "layer"]
    ) -> Tensor | None:
        """`coefficients` for the kernels, or None unless they can run this neuron and have passed that check."""
        if carry := streaming.current():
            make = partial(self._checked_coefficients, device, dtype, "stream")
            return None if carry.plain else carry.once(self, (device, dtype), make)
        return self._checked_coefficients(device, dtype, check)

    def _checked_coefficients(self, device: torch.device, dtype: torch.dtype, check: str) -> Tensor | None:
        if self.why_unfused(device):
            return None
        k, state = self.coefficients(), torch.promote_types(dtype, torch.float32)
        learned = [each for each in k if isinstance(each, Tensor)]
        wants_gradient = any(each.requires_grad for each in learned)
        if why_untrusted(f"neurons.checks:{check}", device, dtype, wants_gradient, *self.rule):
            return None
        fixed = constant(tuple(0.0 if isinstance(each, Tensor) else each for each in k), state, device)
        if not learned:
            return fixed
        return torch.stack(
            [own.to(state) if isinstance(own, Tensor) else each for own, each in zip(k, fixed.unbind(), strict=True)]
        )

    def _loop(self, x: Tensor) -> Tensor:
        currents = at_least_float32(x).unbind()
        rest = torch.zeros_like(currents[0])
        state, k, spikes = State(rest, rest, rest), self.coefficients(), []
        keys = {}
        if carry := streaming.current():
            # A rule of the user's may use all three.
            for name in State._fields if self._has_own_rule else recurrence.variables(self.rule):
                keys[name], value = carry.take(self, name, rest)
                state = state if value is None else state._replace(**{name: value})
        for current in currents:
            s, state = self.step(current, state, k)
            spikes.append(s)
        if carry:
            carry.after.update({key: state._asdict()[name] for name, key in keys.items()})
        out = torch.stack(spikes).to(x.dtype)
        # At T = 1 nothing depends on τ_p, and DDP refuses a parameter that gets no gradient.
        return out + 0 * self.w_p.to(x.dtype) if self.self_prediction and len(x) == 1 else out

    def extra_repr(self) -> str:
        firing = f"levels={self.levels}" if self.rule.rounds else f"reset={'soft' if self.soft_reset else 'hard'}"
        return f"v_threshold={self.v_threshold}, {firing}, self_prediction={self.self_prediction}"


class _Spike(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, k: tuple[float, ...], rule: recurrence.Rule) -> Tensor:
        ctx.save_for_backward(u)
        ctx.k, ctx.rule = k, rule
        return recurrence.spikes(u, k, rule)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad * recurrence.slope(ctx.saved_tensors[0], ctx.k, ctx.rule), None, None


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def logit_parameter(start: float) -> nn.Parameter:
    """A learned number between 0 and 1, held as its logit. `fraction` reads it."""
    return nn.Parameter(torch.tensor(math.log(start / (1 - start))))


def fraction(logit: Tensor) -> Tensor:
    return (logit if logit.itemsize >= 4 else logit.float()).sigmoid()
