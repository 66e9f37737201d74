"""The same mathematics on any number of gloo ranks."""

import os
import subprocess
import sys

import pytest
import torch

from tests import toy
from tests.running import on_ranks


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    return on_ranks.compute(tmp_path_factory.mktemp("one"), 1)


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.weekly)])
def many(request, tmp_path_factory):
    folder, ranks = tmp_path_factory.mktemp("many"), request.param
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    address = ["--master-addr=127.0.0.1", f"--master-port={toy.free_port()}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PL_GLOBAL_SEED": "0"}  # DDP reseeds if it is set
    subprocess.run([*torchrun, *address, "-m", on_ranks.__name__, folder], check=True, env=environment, timeout=900)
    return [torch.load(folder / f"rank{rank}.pt") for rank in range(ranks)]


@pytest.mark.parametrize("case", [f"{cls.__name__}-{prednext}" for cls, prednext in on_ranks.CASES])
def test_gradients_weights_and_logs_equal_those_of_the_joined_batch(case, one, many):
    assert len(one[case]["gradients"]) == 2
    assert all(gradient.abs().max() > 0 for name, gradient in one[case]["gradients"][0].items() if "conv" in name)
    for rank in many:
        for part in ("gradients", "state"):
            torch.testing.assert_close(rank[case][part], one[case][part], rtol=1e-9, atol=1e-9)
        torch.testing.assert_close(rank[case]["logged"], one[case]["logged"], rtol=1e-5, atol=1e-6)


def test_each_test_video_counts_once(one, many):
    for rank in many:
        assert (rank["test"]["videos"], rank["test"]["top1"]) == (5, 4 / 5)
        error = pytest.approx(one["retrieval"]["consistency_error"])
        assert rank["retrieval"] == one["retrieval"] | {"consistency_error": error}
        torch.testing.assert_close(rank["neighbours"], one["neighbours"])
        assert all(sorted(row) == list(range(7)) for row in rank["neighbours"][1].tolist())


def test_a_resume_changes_no_bit(many):
    for rank in many:
        toy.assert_same_state(*rank["resumed"])


def test_every_rank_stops_with_the_reason(many):
    for rank in many:
        assert f"multiple of {len(many)}" in rank["failures"]["odd batch"]
        assert "loss turned nan" in rank["failures"]["nan"]
        assert "No space left" in rank["failures"]["full disk"]
