"""The plain recurrence, against traces worked from the papers' equations and against SpikingJelly."""

import copy
import math
from itertools import product

import pytest
import torch
from spikingjelly.activation_based import neuron as jelly
from spikingjelly.activation_based import surrogate

from prednext_lightning.errors import InputError
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, kernel_report
from prednext_lightning.neurons.base import State
from tests.neurons.support import assert_same, kernels, outcome, randn


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def trace(neuron, inputs):
    """Each step's spike, v, p and c."""
    state, rows = State(*torch.zeros(3, dtype=torch.float64)), []
    for x in torch.tensor(inputs, dtype=torch.float64):
        spike, state = neuron.step(x, state, neuron.coefficients())
        rows.append([each.item() for each in (spike, *state)])
    return torch.tensor(rows)


C2 = sigmoid((0.5 * (0.5 - sigmoid(1)) + 2) / 2) + 1  # CLIF's c after its second spike below


@pytest.mark.parametrize(
    ("neuron", "inputs", "rows"),
    [
        (IF(), [0.6, 0.6, 0.6], [[0, 0.6, 0, 0], [1, 0, 0, 0], [0, 0.6, 0, 0]]),
        (IF(reset="soft"), [0.6, 0.6, 0.9], [[0, 0.6, 0, 0], [1, 0.2, 0, 0], [1, 0.1, 0, 0]]),
        (LIF(), [1.5, 1.5, 1.5], [[0, 0.75, 0, 0], [1, 0, 0, 0], [0, 0.75, 0, 0]]),
        (LIF(tau=4, decay_input=False), [0.6, 0.5, 0.3], [[0, 0.6, 0, 0], [0, 0.95, 0, 0], [1, 0, 0, 0]]),
        # h = 0.6, 0.6 + 0.3 + 0.6, 0.6 - 0.05
        (IF(self_prediction=True), [0.6] * 3, [[0, 0.6, 0.3, 0], [1, 0, -0.05, 0], [0, 0.55, 0.275, 0]]),
        # h = 0.6, 0.3 + (1.2 + 0.6) / 2, (1.2 + 0.65) / 2
        (LIF(self_prediction=True), [1.2] * 3, [[0, 0.6, 0.6, 0], [1, 0, 0.65, 0], [0, 0.925, 0.925, 0]]),
        # h = 4 / 4, (2 + 0.75) / 4
        (PLIF(tau=4, self_prediction=True, tau_p=0.2), [4, 2], [[1, 0, 0.75, 0], [0, 0.6875, 1, 0]]),
        (
            CLIF(),
            [1.5, 2],
            [[1, 0.5 - sigmoid(1), 0, 1], [1, 0.5 * (0.5 - sigmoid(1)) + 1 - sigmoid(C2), 0, C2]],
        ),
        # h = 0.4, 0.2 + 0.7 + 0.2
        (CLIF(self_prediction=True), [0.4, 0.7], [[0, 0.4, 0.2, 0], [1, 0.1 - sigmoid(1), 0.2, 1]]),
    ],
)
def test_worked_traces(neuron, inputs, rows):
    assert_same(trace(neuron, inputs), torch.tensor(rows), 1e-6)
    assert neuron(torch.tensor(inputs, dtype=torch.float64) + 1e-6).tolist() == [row[0] for row in rows]


@pytest.mark.parametrize("detach", [False, True])
def test_the_spike_in_the_prediction_error_keeps_its_gradient_unless_detached(detach):
    neuron = LIF(self_prediction=True, detach_prediction=detach, surrogate="rectangle").double()
    x = torch.tensor([1.2, 1.2], dtype=torch.float64, requires_grad=True)
    with kernels("reference"):
        neuron(x)[1].backward()
    # Both slopes are 1. h2 = x1 / 4 + (x2 + p1) / 2, with p1 = τ_p (x1 - s1 / 2) and ds1/dx1 = 1 / 2.
    assert x.grad.tolist() == pytest.approx([0.25 + 0.25 * (1 if detach else 0.75), 0.5])
    assert neuron.w_p.grad.item() == pytest.approx(0.5 * 1.2 * 0.25)


SURROGATES = {"atan": surrogate.ATan, "sigmoid": surrogate.Sigmoid, "rectangle": surrogate.Rect}


def twins():
    for reset, detach, (name, function), alpha in product(
        ("hard", "soft"), (True, False), SURROGATES.items(), (0, 1.5)
    ):
        ours = {"v_threshold": 0.7, "reset": reset, "detach_reset": detach, "surrogate": name, "alpha": alpha or None}
        theirs = {"v_threshold": 0.7, "v_reset": None if reset == "soft" else 0.0, "detach_reset": detach}
        theirs |= {"surrogate_function": function(alpha) if alpha else function(), "step_mode": "m"}
        yield IF(**ours), jelly.IFNode(**theirs)
        for decay in (True, False):
            yield LIF(3.0, decay, **ours), jelly.LIFNode(3.0, decay, **theirs)
            yield PLIF(3.0, decay, **ours), jelly.ParametricLIFNode(3.0, decay, **theirs)
    yield CLIF(), jelly.ComplementaryLIFNode(step_mode="m")
    yield CLIF(3.0, surrogate="atan"), jelly.ComplementaryLIFNode(3.0, 1.0, surrogate.ATan(), step_mode="m")


def test_equals_spikingjelly():
    x = randn(6, 40) + 0.8
    for ours, theirs in twins():
        actual = outcome(ours.double(), x, path="reference")
        assert 0 < actual["out"].mean() < 1
        assert_same(actual, outcome(theirs.double(), x))


class Doubled(LIF):
    def charge(self, x, state, k):
        return super().charge(2 * x, state, k)


@pytest.mark.parametrize("training", [True, False])
def test_a_changed_rule_runs(training):
    x, patched = randn(5, 30), LIF()
    patched.charge = Doubled().charge
    for neuron in (Doubled(), patched):
        assert torch.equal(neuron.train(training)(x), LIF()(2 * x))
        assert "reference loop, because" in kernel_report(neuron, x.device)


def test_no_state_outlives_a_call():
    neuron, a, b = CLIF(self_prediction=True), randn(4, 9, seed=1), randn(4, 9)
    with kernels("reference"):
        first = neuron(b)
        neuron(a)
        assert torch.equal(neuron(b), first)
        assert torch.equal(copy.deepcopy(neuron)(b), first)


def test_state_is_float32_under_a_half_input():
    # In bfloat16, 256 + 1 is 256, so a half-precision membrane would never get there.
    with kernels("reference"):
        spikes = IF(v_threshold=300)(torch.ones(300, 1, dtype=torch.bfloat16))
    assert spikes.dtype == torch.bfloat16
    assert spikes.nonzero().tolist() == [[299, 0]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LIF(tau=0.5), "tau"),
        (lambda: LIF(tau_p=2), "tau_p"),
        (lambda: IF(v_threshold=float("nan")), "v_threshold"),
        (lambda: IF(reset="none"), "reset"),
        (lambda: IF(surrogate="ATan"), "surrogate"),
        (lambda: IF(detach_prediction=True), "self_prediction"),
        (lambda: IF(step_mode="s"), "whole sequences"),
        (lambda: IF()(torch.ones(3, 2, dtype=torch.int64)), "float tensor"),
        (lambda: IF()(torch.ones(0, 2)), "T ≥ 1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_report_names_the_path_and_the_reason():
    assert kernel_report(LIF(), torch.device("cpu")) == "1 LIF: fused Numba kernels"
    assert kernel_report(LIF(), torch.device("mps")) == "1 LIF: reference loop, because there are no kernels for mps"
    with kernels("reference"):
        assert "because PREDNEXT_KERNELS=reference" in kernel_report(LIF(), torch.device("cpu"))
    with kernels("fast"), pytest.raises(InputError, match="PREDNEXT_KERNELS"):
        LIF()(torch.ones(2, 2))
