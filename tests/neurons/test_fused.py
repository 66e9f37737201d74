"""The kernels against the reference. test_triton.py runs this file once more, in Triton's interpreter."""

from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from prednext_lightning.errors import InputError
from prednext_lightning.jit.trust import run_check
from prednext_lightning.neurons import (
    CLIF,
    IF,
    LIF,
    PLIF,
    Activation,
    BatchNorm,
    RoundingIF,
    SpikeObserver,
    conv_norm_fire,
)
from prednext_lightning.neurons.joining import side_by_side
from tests.neurons.support import Layers, assert_fused_is_reference, assert_same, kernels, outcome, randn

# Each row is a kernel to compile. Together they take every neuron and every branch of the recurrence.
VARIANTS = [
    (IF, {}),
    (LIF, {}),
    (PLIF, {"detach_reset": False, "surrogate": "rectangle", "decay_input": False}),
    (CLIF, {}),
    (IF, {"self_prediction": True, "reset": "soft", "surrogate": "sigmoid", "detach_prediction": True}),
    (LIF, {"self_prediction": True}),
    (PLIF, {"self_prediction": True}),
    (CLIF, {"self_prediction": True, "reset": "hard", "detach_reset": True, "surrogate": "atan"}),
    (PLIF, {"levels": 3, "self_prediction": True}),
    (RoundingIF, {"levels": 2}),
]


@pytest.mark.parametrize(("kind", "options"), VARIANTS)
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(1, 6), st.integers(1, 3), st.integers(1, 400)),
    tau=st.floats(1.1, 8),
    numbers=st.fixed_dictionaries(
        {"v_threshold": st.floats(0.2, 1.5), "tau_p": st.floats(0.05, 0.95), "alpha": st.floats(0.5, 5)}
    ),
)
def test_a_neuron_alone(device, kind, options, shape, tau, numbers):
    neuron = kind(**options, **numbers, **({} if kind in (IF, RoundingIF) else {"tau": tau}))
    assert_fused_is_reference(neuron.double().to(device), (1.5 * randn(*shape) + 0.5).to(device))


@pytest.mark.parametrize(("kind", "options"), VARIANTS)
def test_every_neuron_behind_batchnorm(device, kind, options):
    layers = Layers(kind(v_threshold=0.5, **options), follow="after").double().to(device)
    assert_fused_is_reference(layers, randn(4, 2, 2, 5, 3).to(device))


@pytest.mark.parametrize(
    ("follow", "recompute"),
    [*product([None, "pool", "before", "after"], [False, True]), ("real before", False), ("real after", False)],
)
def test_what_follows_the_neuron(device, follow, recompute):
    layers = Layers(follow=follow, recompute=recompute).double().to(device)
    assert_fused_is_reference(layers, randn(3, 2, 2, 7, 6).to(device))


@pytest.mark.parametrize("path", ["fused", "reference"])
@pytest.mark.parametrize(("follow", "options"), [("pool", {"recompute": True}), ("before", {"momentum": None})])
def test_batches_side_by_side_equal_one_after_the_other(device, path, follow, options):
    layers, clips = Layers(PLIF(v_threshold=0.5), 5, follow, **options).double().to(device), randn(3, 6, 2, 7, 6)
    clips = (clips + torch.arange(6).view(6, 1, 1, 1)).to(device)

    def joined(module, x):
        with side_by_side([module], 3, 2):
            return module(x)

    apart = outcome(
        layers, clips, path="reference", call=lambda module, x: torch.cat(list(map(module, x.split(2, 1))), 1)
    )
    assert_same(outcome(layers, clips, path=path, call=joined), apart)


def test_the_kernels_of_batchnorm_alone_pass_their_check(device):
    assert run_check("neurons.checks:norm", device, torch.float32) is None


@pytest.mark.parametrize("steps", [9, 19])
def test_clips_longer_than_one_chunk_of_the_replay(device, steps):
    assert_fused_is_reference(CLIF(self_prediction=True).double().to(device), (randn(steps, 70) + 0.5).to(device))


@pytest.mark.parametrize("follow", ["pool", "before"])
def test_the_most_levels_pass_through_uint8(device, follow):
    layers = Layers(RoundingIF(15, v_threshold=0.1), follow=follow, recompute=True).double().to(device)
    clips = randn(3, 2, 2, 7, 6).to(device)
    assert layers(clips).max() == 15
    assert_fused_is_reference(layers, clips)


@pytest.mark.parametrize(
    ("channels", "shape"), [(1, (2, 2, 2, 1, 1)), (5, (1, 3, 2, 2, 9)), (130, (2, 2, 2, 5, 5)), (530, (2, 1, 2, 2, 1))]
)
def test_odd_sizes(device, channels, shape):
    layers = Layers(LIF(v_threshold=0.3, self_prediction=True), channels, "pool").double().to(device)
    assert_fused_is_reference(layers, randn(*shape).to(device))


@pytest.mark.parametrize("norm", [{"affine": False}, {"momentum": None}, {"track_running_stats": False}, {"eps": 0.1}])
@pytest.mark.parametrize("training", [True, False])
def test_batchnorm_options_and_frozen_statistics(device, norm, training):
    layers, clips = Layers(**norm).double().to(device), randn(3, 2, 2, 4, 4).to(device)
    layers(2 * clips + 1)
    assert_fused_is_reference(layers.train(training), clips)


@pytest.mark.parametrize("path", ["fused", "reference"])
def test_untracked_forward_uses_the_batch_and_leaves_the_buffers(device, path):
    layers, clips = Layers().double().to(device), randn(3, 2, 2, 4, 4).to(device)
    expected, before = outcome(layers, clips)["out"], {name: each.clone() for name, each in layers.named_buffers()}
    for norm in layers.norms:
        norm.track_running_stats = False
    with kernels(path), torch.no_grad():
        assert torch.equal(layers(clips), expected)
    assert_same(dict(layers.named_buffers()), before, 0)


def test_inference_mode(device):
    layers, clips = Layers(follow="pool").double().to(device).eval(), randn(3, 2, 2, 4, 4).to(device)
    with torch.inference_mode():
        out = layers(clips)
    assert torch.equal(out, outcome(layers, clips, path="reference")["out"])


@pytest.mark.parametrize("neuron", [LIF(), CLIF()])
def test_float32(device, neuron):
    assert_fused_is_reference(neuron, (2 * randn(8, 700)).float().to(device), tolerance=1e-5)


def test_a_membrane_exactly_at_threshold_fires(device):
    x = torch.tensor([[2.0, 1.0, 1.9999999], [0.0, 1.5, 0.0]], device=device)
    assert LIF()(x).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert_fused_is_reference(LIF(), x, tolerance=1e-6)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.transpose(0, 1),
        lambda x: x[..., ::2],
        lambda x: x.movedim(-1, 2),
        lambda x: x[:1].expand(3, -1, -1, -1, -1),
        lambda x: x[:, 0, 0, 0, 0],
        lambda x: x[:, :0],
    ],
)
def test_any_layout(device, layout):
    assert_fused_is_reference(LIF(), layout(2 * randn(3, 4, 2, 3, 5).to(device)))


def test_a_large_mean_does_not_cancel(device):
    clips = (randn(4, 4, 3, 6, 6) + 1e4).float().to(device)
    norm = BatchNorm(3, momentum=1.0).to(device)
    conv_norm_fire(Activation(clips), nn.Identity(), norm, LIF())
    assert_same(norm.running_var.double(), clips.double().var((0, 1, 3, 4)), 1e-5)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_a_float32_state(device, dtype):
    x = (2 * randn(12, 300)).to(device, dtype)
    half, full = outcome(LIF(), x), outcome(LIF(), x.float(), path="reference")
    assert half["out"].dtype == half["grad 0"].dtype == dtype
    assert torch.equal(half["out"].float(), full["out"])
    assert_same(half["grad 0"].float(), full["grad 0"], 2e-2)


@pytest.mark.parametrize(("dtype", "recompute"), [(torch.bfloat16, False), (torch.float16, True)])
def test_autocast_stays_fused_and_near_float32(device, dtype, recompute):
    layers, clips = Layers(None, 8, "after", recompute).to(device), randn(4, 4, 2, 6, 6).float().to(device)
    saved = []

    def call(module, x):
        keep = torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each) or each, lambda each: each)
        with torch.autocast(device.type, dtype), keep:
            return module(x)

    half, full = outcome(layers, clips, call=call), outcome(layers, clips)
    assert {each.dtype for each in saved if each.ndim == 5} == {dtype, torch.uint8}
    assert half["out"].dtype == dtype
    for name in full.keys() - {"norms.0.num_batches_tracked", "norms.1.num_batches_tracked"}:
        assert torch.cosine_similarity(half[name].float().flatten(), full[name].flatten(), 0) > 0.97, name


class Spikes(SpikeObserver):
    def observe(self, spikes):
        self.spikes = spikes.double()


@pytest.mark.parametrize("follow", [None, "pool", "after"])
def test_an_observer_sees_the_neurons_own_spikes(device, follow):
    layers, clips, seen = Layers(follow=follow).double().to(device), randn(3, 2, 2, 5, 4).to(device), []
    layers.neurons[1].register_forward_hook(observer := Spikes())
    for path in ("fused", "reference"):
        with kernels(path):
            layers(clips)
        seen.append(observer.spikes)
    assert seen[0].any() and torch.equal(*seen)


@pytest.mark.parametrize("part", ["convs", "norms", "neurons"])
def test_a_hook_is_called_and_obeyed(device, part):
    layers, clips = Layers(follow="after").double().to(device), randn(3, 2, 2, 4, 4).to(device)
    plain = outcome(layers, clips)["out"]
    getattr(layers, part)[0].register_forward_hook(lambda module, inputs, out: -0.5 * out)
    assert not torch.equal(outcome(layers, clips)["out"], plain)
    assert_fused_is_reference(layers, clips)


def test_shapes_that_do_not_match_are_refused(device):
    x = Activation(torch.ones(2, 2, 3, 4, 4, device=device))
    with pytest.raises(InputError, match="shortcut"):
        conv_norm_fire(x, nn.Identity(), BatchNorm(3).to(device), LIF(), before=Activation(x.values[:, :1]))
    with pytest.raises(InputError, match="channels"):
        conv_norm_fire(x, nn.Identity(), BatchNorm(2).to(device).eval(), LIF())


def test_more_than_two_billion_elements(device):
    if device.type != "cuda" or torch.cuda.mem_get_info()[0] < 24 << 30:
        pytest.skip("needs a GPU with 24 GB free")
    x = torch.empty(2, 2**30 + 1000, dtype=torch.float16, device=device).normal_(1).requires_grad_()
    spikes = LIF()(x)
    spikes.backward(spikes.detach())
    tail = x.detach()[:, -2000:].requires_grad_()
    with kernels("reference"):
        expected = LIF()(tail)
    expected.backward(expected.detach())
    assert_same((spikes[:, -2000:], x.grad[:, -2000:]), (expected, tail.grad), 2e-3)


@pytest.mark.parametrize("neuron", [LIF(), CLIF(self_prediction=True)], ids=["v", "v, p and c"])
def test_the_kernel_goes_on_from_a_state(device, neuron):
    assert run_check("neurons.checks:stream", device, torch.float32, False, *neuron.rule) is None
