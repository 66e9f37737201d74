"""The registered operators under `opcheck` and `torch.compile`, and what they keep for the backward pass."""

import pytest
import torch

from prednext_lightning.neurons import PLIF
from prednext_lightning.neurons.kernels import convolution, ops
from tests.neurons.support import Layers, assert_same, outcome, randn


def table(groups=2):
    return randn(groups, 6, 3).abs() + 1


@pytest.mark.parametrize("pool", [False, True])
def test_opcheck_accepts_fire(device, pool):
    neuron, y = PLIF(self_prediction=True).double().to(device), randn(3, 2, 5, 4, 3).to(device).requires_grad_()
    k = neuron.kernel_coefficients(y.device, y.dtype, "layer").detach().requires_grad_()
    norm = table().to(device), *(randn(3).to(device).requires_grad_() for _ in range(2)), False
    before, after = (None, None) if pool else (y.detach().flip(0).requires_grad_(), torch.ones_like(y).requires_grad_())
    arguments = y, k, list(neuron.rule), *norm, before, None, after, pool, None, None, None
    assert set(torch.library.opcheck(ops.fire.registered, arguments).values()) == {"SUCCESS"}


def test_opcheck_accepts_the_other_operators():
    neuron, y, weight = PLIF(self_prediction=True).double(), randn(3, 2, 5, 4, 3), randn(16, 16, 3, 3)
    x = randn(3, 2, 5, 4, 16)
    k = neuron.kernel_coefficients(y.device, y.dtype, "layer").detach()
    norm = randn(3), None, randn(3), randn(3), torch.tensor(0), randn(2).abs(), False
    for operator, *arguments in [
        (ops.tabulate, y, 2, *norm),
        (ops.merge, torch.stack([table()[:, :3]] * 2), *norm),
        (ops.fire_backward, y.flip(0), y, k, list(neuron.rule), table(), None, None, True),
        (ops.project_, y.flip(0), y, table(), randn(2, 2, 3)),
        (ops.normalise, y, table()),
        (ops.gradient_sums, y.flip(0), y, table()),
        (ops.replay, x, x, weight, [2, 2, 1, 1]),
        (convolution.multiply, x, weight, [1, 1, 1, 1], "winograd"),
        (convolution.input_gradient, x, x.flip(0), weight, [1, 1, 1, 1], "winograd"),
        (convolution.weight_gradient, x, x.flip(0), weight, [1, 1, 1, 1], "winograd"),
    ]:
        assert set(torch.library.opcheck(operator.registered, tuple(arguments)).values()) == {"SUCCESS"}


def kept_by(saved, compile=False):
    def call(module, x):
        with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each):
            return (torch.compile(module, backend="aot_eager", fullgraph=True) if compile else module)(x)

    return call


@pytest.mark.parametrize(
    ("follow", "channels", "recompute"), [("after", 64, True), ("pool", 3, True), ("before", 3, False)]
)
def test_compiles_as_one_graph(device, follow, channels, recompute):
    torch.compiler.reset()
    layers = Layers(PLIF(v_threshold=0.5, self_prediction=True), channels, follow, recompute).double().to(device)
    clips, saved = randn(3, 2, 2, 8, 8).to(device), []
    assert_same(outcome(layers, clips, call=kept_by(saved, compile=True)), outcome(layers, clips))
    outputs = [each for each in saved if each.is_floating_point() and each.numel() == 6 * 64 * channels]
    assert len(outputs) == (0 if recompute else 2)


@pytest.mark.parametrize("follow", ["before", "after"])
@pytest.mark.parametrize("recompute", [False, True])
def test_only_convolution_outputs_and_uint8_spikes_are_kept(device, follow, recompute):
    clips, saved = randn(3, 2, 2, 4, 4).to(device), []
    outcome(Layers(None, 7, follow, recompute).double().to(device), clips, call=kept_by(saved))
    kept = {each.data_ptr(): each.dtype for each in saved if each.numel() == 6 * 16 * 7}
    assert sorted(map(str, kept.values())) == ["torch.float64"] * (0 if recompute else 2) + ["torch.uint8"]
