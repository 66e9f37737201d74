"""The adjoint against autograd for every combination of switches, which would take too long to compile one by one."""

from functools import partial
from itertools import product

import pytest
import torch

from prednext_lightning.neurons import CLIF, LIF, RoundingIF, recurrence
from prednext_lightning.neurons.base import State
from tests.neurons.support import assert_same, randn


@pytest.mark.parametrize("kind", [LIF, CLIF, partial(LIF, levels=3), partial(CLIF, levels=2), partial(RoundingIF, 2)])
@pytest.mark.parametrize(
    "prediction", [{}, {"self_prediction": True}, {"self_prediction": True, "detach_prediction": True}]
)
def test_the_adjoint_is_the_gradient_of_a_step(kind, prediction):
    for reset, detach, surrogate in product(("hard", "soft"), (True, False), ("atan", "sigmoid", "rectangle")):
        neuron = kind(reset=reset, detach_reset=detach, surrogate=surrogate, v_threshold=0.7, **prediction)
        x, v, p, c, keep, gain, leak, rate = leaves = [randn(60, seed=seed).requires_grad_() for seed in range(8)]
        k = neuron.coefficients()._replace(keep=keep, gain=gain, leak=leak, rate=rate)
        gradients = [randn(60, seed=seed) for seed in range(8, 12)]
        spike, state = neuron.step(x, State(v, p, c), k)
        expected = torch.autograd.grad((spike, *state), leaves, gradients, materialize_grads=True)
        with torch.no_grad():
            assert_same(recurrence.step(x, v, p, c, k, neuron.rule), (spike, *state), 0)
            assert_same(recurrence.adjoint(x, v, p, c, *gradients, k, neuron.rule), expected)
