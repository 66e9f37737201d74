"""The CUDA kernels with no GPU. Triton's interpreter and its compiler each need a process of their own."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

pytest.importorskip("triton")


def run(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


# These take no path in the kernels that the others do not.
REPEATS = "(test_a_neuron_alone or test_any_layout or test_a_hook or test_autocast or test_untracked)"


@pytest.mark.parametrize(
    "chosen", [f"not {REPEATS}", pytest.param(REPEATS, marks=pytest.mark.weekly)], ids=["most", "rest"]
)
def test_the_interpreted_kernels_equal_the_reference(chosen):
    arguments = "pytest", "-q", "-p", "no:cacheprovider", "tests/neurons/test_fused.py", "-k", chosen
    assert " passed" in run(*arguments, TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")


@pytest.mark.parametrize("targets", [["90"], pytest.param(["80", "100"], marks=pytest.mark.weekly)], ids=str)
def test_the_kernels_compile_without_spills(targets):
    lines = run("tests.neurons.compile_triton", *targets, TRITON_INTERPRET="0").splitlines()
    names = "moments", "merge", "forward", "backward", "normalise", "gradient_sums", "project", "pool", "unpool"
    assert {line.partition(":")[0] for line in lines} == {f"sm_{each} {name}" for each, name in product(targets, names)}
    assert all(line.endswith(" 0 bytes spilled") for line in lines)
