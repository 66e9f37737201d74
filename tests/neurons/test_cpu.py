"""What is particular to the CPU: threads, forks, the disk cache and its own convolutions."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import prednext_lightning
from prednext_lightning.backbones import ConvertedResNet, SEWResNet
from prednext_lightning.jit import memory
from prednext_lightning.neurons import LIF
from prednext_lightning.neurons.kernels import convolution, patches, winograd
from tests.neurons.support import Layers, assert_fused_is_reference, assert_same, outcome, randn


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_threads_share_the_work_and_repeat_bit_for_bit(three_threads):
    layers, clips = Layers(LIF(v_threshold=0.5), 65, "pool").double(), randn(4, 3, 2, 45, 17)
    assert_fused_is_reference(layers, clips, tolerance=1e-8)
    assert_same(outcome(layers, clips), outcome(layers, clips), 0)
    assert torch.get_num_threads() == 3


def test_threads_let_go_of_a_tensor_with_no_garbage_collection(three_threads):
    array = np.ones((4, 50_000))
    alive = weakref.ref(array)
    gc.disable()
    try:
        LIF()(torch.from_numpy(array))
        del array
        assert alive() is None
    finally:
        gc.enable()


class Firing(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        torch.set_num_threads(2)
        return LIF()(self.x).numpy()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_loader_worker_can_run_a_kernel(three_threads):
    data = Firing()
    data.x = 2 * randn(4, 50_000)
    expected = LIF()(data.x)
    loader = torch.utils.data.DataLoader(data, None, num_workers=1, multiprocessing_context="fork", timeout=60)
    assert torch.equal(next(iter(loader)), expected)


PROBE = """
import torch
from prednext_lightning.neurons import LIF
from prednext_lightning.jit import numba_build
built, build = [], numba_build.cached_jit
numba_build.cached_jit = lambda function, **options: built.append(build(function, **options)) or built[-1]
print(LIF()(torch.full((2, 1), 1.5)).sum().item(), len(built[0].stats.cache_hits))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache by XDG_CACHE_HOME")
@pytest.mark.weekly
def test_the_disk_cache_works_from_a_read_only_install_and_sees_an_edit(tmp_path):
    package = tmp_path / "prednext_lightning"
    shutil.copytree(Path(prednext_lightning.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "neurons/kernels/__pycache__").touch()  # a file in the folder's place stops even root
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}

    def spikes_and_cache_hits(cache):
        options = {"cwd": tmp_path, "env": environment | {"XDG_CACHE_HOME": str(tmp_path / cache)}, "text": True}
        return subprocess.check_output([sys.executable, "-c", PROBE], **options).split()

    assert spikes_and_cache_hits("cache") == ["1.0", "0"]
    assert spikes_and_cache_hits("cache") == ["1.0", "1"]
    source = package / "neurons/recurrence.py"
    source.write_text(source.read_text().replace("keep * v + gain * current", "keep * v + current"))
    assert spikes_and_cache_hits("cache") == ["2.0", "0"]


@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 8), (5, 3), (10, 9)])
@pytest.mark.parametrize(
    ("method", "kernel", "geometry"),
    [
        ("winograd", (3, 3), [1, 1, 1, 1]),
        ("patches", (3, 3), [2, 2, 1, 1]),
        ("patches", (3, 1), [1, 2, 2, 0]),
        ("patches", (1, 1), [1, 1, 0, 0]),
    ],
)
def test_the_products_are_the_convolution(monkeypatch, three_threads, method, kernel, geometry, height, width):
    monkeypatch.setattr(patches, "_ROWS", 20)
    monkeypatch.setattr(winograd, "_step", lambda *tensors: 2)
    x, weight = randn(width, 3, height, width, 32).requires_grad_(), randn(16, 32, *kernel).requires_grad_()
    y = F.conv2d(x.flatten(0, 1).movedim(-1, 1), weight, None, geometry[:2], geometry[2:])
    y = y.movedim(1, -1).unflatten(0, (width, 3))
    y.backward(grad := randn(*y.shape, seed=1))
    settings = weight.detach().to(memory_format=torch.channels_last), geometry, method
    assert_same(convolution.multiply(x.detach(), *settings), y.detach())
    assert_same(convolution.input_gradient(x.detach(), grad, *settings), x.grad)
    assert_same(convolution.weight_gradient(x.detach(), grad, *settings), weight.grad)


def test_winograd_in_float32_is_good_to_five_digits():
    x, weight = (randn(2, 1, 8, 8, 512) > 0.5).double(), randn(64, 512, 3, 3)
    exact, found = (convolution.multiply(x.to(each), each, [1] * 4, "winograd") for each in (weight, weight.float()))
    assert (found - exact).std() < 1e-5 * exact.std()


def test_large_spikes_are_tensors_like_any_other():
    x = (2 * randn(4, 300_000)).requires_grad_()
    spikes = LIF()(x)
    spikes.mul_(2).sum().backward()
    assert torch.equal(spikes.detach().share_memory_(), 2 * LIF()._loop(x)) and x.grad.any()


@pytest.mark.parametrize("kind", [SEWResNet, ConvertedResNet])
def test_frames_in_pieces_give_the_same_features(monkeypatch, kind):
    network, clips = kind(width=2).double(), 3 * randn(7, 1, 3, 16, 16)
    whole = network(clips)
    monkeypatch.setattr(memory, "_REUSED", 2048)
    with torch.no_grad():
        assert whole.any() and torch.equal(network(clips), whole)


def test_threads_with_shares_of_a_convolution_repeat_bit_for_bit_in_inference_mode(three_threads):
    with torch.inference_mode():
        x, weight = randn(13, 1, 32, 32, 16).float(), randn(16, 16, 3, 3).float()
        first, second = (convolution.multiply(x, weight, [1] * 4, "winograd") for _ in range(2))
    assert torch.equal(first, second)
    assert_same(first, convolution.multiply(x, weight.to(memory_format=torch.channels_last), [1] * 4, "patches"), 1e-3)
