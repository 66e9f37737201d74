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


def test_the_kernels_compile_for_ampere_hopper_and_blackwell_without_spills():
    lines = run("tests.neurons.compile_triton", "80", "90", "100", TRITON_INTERPRET="0").splitlines()
    names = "moments", "merge", "forward", "backward", "normalise", "gradient_sums", "project", "pool", "unpool"
    assert {line.partition(":")[0] for line in lines} == set(
        map(" ".join, product(("sm_80", "sm_90", "sm_100"), names))
    )
    assert all(line.endswith(" 0 bytes spilled") for line in lines)
