"""The recurrence of all our neurons and its adjoint, as plain arithmetic.

From `v = p = c = 0`, each time step does

    h = keep · v + gain · (x + p)            s = [h ≥ θ]
    v ← h (1 - s)  or  h - θ s               hard or soft reset
    p ← p + rate · (x - leak · s - p)        with self-prediction; otherwise p stays 0
    c ← c · sigmoid(leak · h) + s            in CLIF, which also takes s · sigmoid(c) from v

A neuron that rounds sends `s = clamp(round(h / θ), 0, levels)` instead, and may bound `v` to ±θ/2.

PyTorch runs these functions on tensors; `jit.rebind` hands the same code to Numba and Triton, each with its own
`sigmoid`, `heaviside`, `floor`, `clamp` and `detach`. So they hold no numeric literal, which Numba would promote to
float64, and return only at their end, as Triton asks.

`k` is the tuple `(keep, gain, leak, rate, threshold, height, width, levels, half)`. `height` and `width` shape the
surrogate, and `half` is ½.
"""

from typing import Any, NamedTuple

from torch import Tensor, clamp, floor, sigmoid

type Value = Any  # a tensor, a Numba scalar or a Triton block
# `v, p, c` before the first step, and then where to leave them after the last. None is rest, or not wanted.
type States = tuple[Tensor | None, ...]
NO_STATES: States = (None,) * 6


class Rule(NamedTuple):
    """The switches of the recurrence, which are constants to a compiled kernel."""

    soft_reset: bool
    detach_reset: bool
    complementary: bool
    self_prediction: bool
    detach_prediction: bool
    atan_surrogate: bool
    sigmoid_surrogate: bool  # with neither, the rectangle
    rounds: bool
    bounded: bool


def variables(rule: Rule) -> list[str]:
    """Those of `v, p, c` that this rule uses."""
    return ["v", *"p" * rule.self_prediction, *"c" * rule.complementary]


def heaviside(u: Tensor) -> Tensor:
    return (u >= 0).to(u.dtype)


def detach(s: Tensor) -> Tensor:
    return s.detach()


def charge(x: Value, v: Value, p: Value, k: Value, rule: Value) -> Value:
    """The membrane `h` before it fires."""
    keep, gain = k[0], k[1]
    current = x + p if rule.self_prediction else x
    return keep * v + gain * current


def drive(h: Value, k: Value, rule: Value) -> Value:
    """What decides the spikes: the membrane less the threshold or, if the neuron rounds, in thresholds."""
    return h / k[4] if rule.rounds else h - k[4]


def spikes(u: Value, k: Value, rule: Value) -> Value:
    """How many spikes the drive `u` gives."""
    levels, half = k[7], k[8]
    return clamp(floor(u + half), half - half, levels) if rule.rounds else heaviside(u)


def settle(x: Value, h: Value, s: Value, p: Value, c: Value, k: Value, rule: Value) -> Value:
    """The state `(v, p, c)` after the spike `s`."""
    leak, rate, threshold = k[2], k[3], k[4]
    resetting = detach(s) if rule.detach_reset else s
    v = h - resetting * threshold if rule.soft_reset else h - resetting * h
    if rule.bounded:
        v = clamp(v, -k[8] * threshold, k[8] * threshold)
    if rule.complementary:
        c = c * sigmoid(leak * h) + s
        v = v - resetting * sigmoid(c)
    if rule.self_prediction:
        predicted = detach(s) if rule.detach_prediction else s
        p = p + rate * (x - leak * predicted - p)
    return v, p, c


def step(x: Value, v: Value, p: Value, c: Value, k: Value, rule: Value) -> Value:
    """One time step: the spike, and the next state."""
    h = charge(x, v, p, k, rule)
    s = spikes(drive(h, k, rule), k, rule)
    v, p, c = settle(x, h, s, p, c, k, rule)
    return s, v, p, c


def slope(u: Value, k: Value, rule: Value) -> Value:
    """The surrogate for the spike's derivative at the drive `u`. It peaks at `height`; rounding passes straight."""
    height, width = k[5], k[6]
    if rule.rounds:
        ds = heaviside(u) * heaviside(k[7] - u)
    elif rule.atan_surrogate:
        ds = height * width * width / (width * width + u * u)
    elif rule.sigmoid_surrogate:
        smooth = sigmoid(u / width)
        twice = smooth + smooth
        ds = height * (twice + twice - twice * twice)  # 4 σ (1 - σ)
    else:
        ds = height - height * (heaviside(u - width) + heaviside(-u - width))
    return ds


def adjoint(
    x: Value, v: Value, p: Value, c: Value, gs: Value, gv: Value, gp: Value, gc: Value, k: Value, rule: Value
) -> Value:
    """`step` backwards: from the gradients of its results to those of `x, v, p, c, keep, gain, leak, rate`."""
    keep, gain, leak, rate, threshold = k[0], k[1], k[2], k[3], k[4]
    h = charge(x, v, p, k, rule)
    u = drive(h, k, rule)
    s = spikes(u, k, rule)
    g_leak = s - s
    g_rate = s - s
    if rule.bounded:
        remainder, bound = h - s * threshold, k[8] * threshold
        gv *= heaviside(bound + remainder) * heaviside(bound - remainder)

    gh = gv if rule.soft_reset else gv - gv * s
    g_resetting = -gv * threshold if rule.soft_reset else -gv * h
    if rule.complementary:
        gate = sigmoid(leak * h)
        drop = sigmoid(c * gate + s)
        g_resetting -= gv * drop
        gc -= gv * s * (drop - drop * drop)
        g_gate = gc * c * (gate - gate * gate)
        gs += gc
        gh += g_gate * leak
        g_leak += g_gate * h
        gc *= gate
    if not rule.detach_reset:
        gs += g_resetting

    g_error = gp * rate
    if rule.self_prediction:
        g_rate = gp * (x - leak * s - p)
        g_leak -= g_error * s
        if not rule.detach_prediction:
            gs -= g_error * leak

    gu = gs * slope(u, k, rule)
    gh += gu / threshold if rule.rounds else gu
    gx = gh * gain
    g_gain = gh * x
    if rule.self_prediction:
        g_gain += gh * p
        gp += gx - g_error
        gx += g_error
    return gx, gh * keep, gp, gc, gh * v, g_gain, g_leak, g_rate


FUNCTIONS = (charge, drive, spikes, settle, step, slope, adjoint)
