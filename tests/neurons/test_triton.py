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


def test_the_interpreted_kernels_equal_the_reference():
    arguments = "pytest", "-q", "-p", "no:cacheprovider", "tests/neurons/test_fused.py"
    assert " passed" in run(*arguments, TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")


def test_the_kernels_compile_for_ampere_and_hopper():
    compiled = run("tests.neurons.compile_triton", "80", "90", TRITON_INTERPRET="0")
    names = "shifted_sums", "forward", "backward", "project", "pool", "unpool"
    assert set(compiled.splitlines()) == {" ".join(each) for each in product(("80", "90"), names)}
