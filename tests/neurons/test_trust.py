"""A kernel that is wrong, or cannot be built, is never used."""

from unittest import mock

import pytest
import torch

from prednext_lightning.backbones import SEWResNet, count_operations
from prednext_lightning.cli import main
from prednext_lightning.jit import trust
from prednext_lightning.neurons import LIF
from prednext_lightning.neurons.kernels import cpu, winograd
from prednext_lightning.video.colour import apply
from prednext_lightning.video.colour import cpu as colour
from tests.neurons.support import Layers, assert_fused_is_reference, randn
from tests.video.colour_kernels import random_batch


@pytest.fixture(autouse=True)
def nothing_checked_yet(tmp_path, monkeypatch):
    monkeypatch.setenv("PREDNEXT_CACHE", str(tmp_path))
    trust._verdict.cache_clear()
    yield
    trust._verdict.cache_clear()


def spoil(monkeypatch, module, name, argument):
    """The kernel's result, or else that argument, comes out a tenth too large."""
    kernel = getattr(module, name)

    def spoiled(*arguments):
        result = kernel(*arguments)
        (result if argument is None else arguments[argument]).mul_(1.1)
        return result

    monkeypatch.setattr(module, name, spoiled)


@pytest.mark.parametrize(
    ("module", "name", "argument"),
    [
        (cpu, "moments", None),
        (cpu, "backward", -1),
        (cpu, "backward", None),
        (cpu, "project", 0),
        (cpu, "pool", 1),
        (cpu, "unpool", -1),
        (winograd, "convolve", -1),
        (winograd, "input_gradient", -1),
        (winograd, "weight_gradient", None),
    ],
)
def test_a_wrong_kernel_gives_way_to_the_reference(monkeypatch, caplog, module, name, argument):
    spoil(monkeypatch, module, name, argument)
    assert_fused_is_reference(Layers(None, 64, "pool").double(), randn(2, 2, 2, 8, 8))
    assert "disagreed with the reference" in caplog.text


def test_a_check_leaves_no_mark_on_a_count_of_operations():
    network, clips = SEWResNet(width=2), 3 * randn(3, 2, 3, 32, 32).float()
    first = count_operations(network, clips)
    assert first[""].accumulates > 0
    assert first == count_operations(network, clips)


def test_a_wrong_colour_kernel_gives_way_too(monkeypatch, caplog):
    spoil(monkeypatch, colour, "fill", 0)
    apply.reference(expected := torch.empty(2, 2, 3, 27, 27, 3), *random_batch())
    assert torch.equal(apply.recolour(*random_batch()), expected.movedim(-1, 3))
    assert "colour" in caplog.text


def test_a_failure_to_build_is_named_once_and_not_stored(monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(cpu, "forward", mock.Mock(side_effect=RuntimeError("Failed to find C compiler.")))
    for _ in range(2):
        assert LIF()(torch.full((2, 1), 1.5)).sum() == 1
    assert caplog.text.count("Failed to find C compiler") == 1 and not list(tmp_path.rglob("*"))


def test_a_pass_is_stored_for_its_dtype_and_libraries_and_draws_no_random_number(monkeypatch):
    monkeypatch.setattr(trust, "run_check", checks := mock.Mock(wraps=trust.run_check))
    state = torch.get_rng_state()

    def checks_after_a_restart(dtype):
        trust._verdict.cache_clear()
        with torch.inference_mode():
            LIF()(torch.ones(2, 3, dtype=dtype))
        return checks.call_count

    assert [checks_after_a_restart(dtype) for dtype in (torch.float32, torch.float32, torch.bfloat16)] == [1, 1, 2]
    monkeypatch.setattr(trust, "_circumstances", lambda device: "a newer Numba")
    assert checks_after_a_restart(torch.float32) == 3
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.skipif(torch.cuda.is_available(), reason="it would check the GPU")
def test_the_doctor_passes_a_good_machine_and_names_a_fault(monkeypatch, capsys):
    main(["doctor", "--quick", "true"])
    assert "All checks passed" in capsys.readouterr().out
    spoil(monkeypatch, colour, "fill", 0)
    with pytest.raises(SystemExit):
        main(["doctor", "--quick", "true"])
    assert "FAILED: torch.float32 disagreed" in capsys.readouterr().out
