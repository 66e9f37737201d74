"""The recurrence of all eight neurons and its adjoint, as plain arithmetic.

From `v = p = c = 0`, each time step does

    h = keep · v + gain · (x + p)            s = [h ≥ θ]
    v ← h (1 - s)  or  h - θ s               hard or soft reset
    p ← p + rate · (x - leak · s - p)        with self-prediction; otherwise p stays 0
    c ← c · sigmoid(leak · h) + s            in CLIF, which also takes s · sigmoid(c) from v

PyTorch runs these functions on tensors; `jit.rebind` hands the same code to Numba and Triton, each with its own
`sigmoid`, `heaviside` and `detach`. So they hold no numeric literal, which Numba would promote to float64, and
return only at their end, as Triton asks.

`k` is the tuple `(keep, gain, leak, rate, threshold, height, width)`. The last two shape the surrogate.
"""

from typing import Any, NamedTuple

from torch import Tensor, sigmoid

type Value = Any  # a tensor, a Numba scalar or a Triton block


class Rule(NamedTuple):
    """The switches of the recurrence, which are constants to a compiled kernel."""

    soft_reset: bool
    detach_reset: bool
    complementary: bool
    self_prediction: bool
    detach_prediction: bool
    atan_surrogate: bool
    sigmoid_surrogate: bool  # with neither, the rectangle


def heaviside(u: Tensor) -> Tensor:
    return (u >= 0).to(u.dtype)


def detach(s: Tensor) -> Tensor:
    return s.detach()


def charge(x: Value, v: Value, p: Value, k: Value, rule: Value) -> Value:
    """The membrane `h` before it fires."""
    keep, gain = k[0], k[1]
    current = x + p if rule.self_prediction else x
    return keep * v + gain * current


def settle(x: Value, h: Value, s: Value, p: Value, c: Value, k: Value, rule: Value) -> Value:
    """The state `(v, p, c)` after the spike `s`."""
    leak, rate, threshold = k[2], k[3], k[4]
    resetting = detach(s) if rule.detach_reset else s
    v = h - resetting * threshold if rule.soft_reset else h - resetting * h
    if rule.complementary:
        c = c * sigmoid(leak * h) + s
        v = v - resetting * sigmoid(c)
    if rule.self_prediction:
        predicted = detach(s) if rule.detach_prediction else s
        p = p + rate * (x - leak * predicted - p)
    return v, p, c


def step(x: Value, v: Value, p: Value, c: Value, k: Value, rule: Value) -> Value:
    """One time step: the spike, and the next state."""
    threshold = k[4]
    h = charge(x, v, p, k, rule)
    s = heaviside(h - threshold)
    v, p, c = settle(x, h, s, p, c, k, rule)
    return s, v, p, c


def slope(u: Value, k: Value, rule: Value) -> Value:
    """The surrogate for the spike's derivative at `u = h - θ`. It peaks at `height`."""
    height, width = k[5], k[6]
    if rule.atan_surrogate:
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
    s = heaviside(h - threshold)
    g_leak = s - s
    g_rate = s - s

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

    gh += gs * slope(h - threshold, k, rule)
    gx = gh * gain
    g_gain = gh * x
    if rule.self_prediction:
        g_gain += gh * p
        gp += gx - g_error
        gx += g_error
    return gx, gh * keep, gp, gc, gh * v, g_gain, g_leak, g_rate


FUNCTIONS = (charge, settle, step, slope, adjoint)
