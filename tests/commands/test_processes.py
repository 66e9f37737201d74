"""Ranks, nodes and kills, with the command in processes of its own."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from tests import toy
from tests.commands.shell import BACKBONE, CLIP, COMMAND, HEADS, LAST, ONE_EPOCH, folder_data, prednext, results


@pytest.fixture(scope="module")
def start():
    """Starts a command in a session of its own, and kills whatever is left of it afterwards."""
    started = []

    def start(*args, **environment):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "MASTER_PORT": str(toy.free_port())} | environment
        started.append(subprocess.Popen(list(map(str, args)), env=environment, start_new_session=True))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def pretrain(shapes, out):
    model = ["--model", "MoCo", "--model.auxiliary", "PredNext", "--model.queue_size", 20, *HEADS, *BACKBONE]
    data = [*folder_data(shapes), *CLIP, "--data.clips_per_video", 6]
    run = ["--trainer.max_epochs", 2, "--trainer.log_every_n_steps", 1, "--trainer.monitors", "false"]
    return ["fit", *model, *data, *run, "--trainer.default_root_dir", out, "--ckpt_path", "last"]


def wait_for_step(process, out, step):
    metrics = out / "metrics.csv"
    while not (metrics.exists() and f"\n{step}," in metrics.read_text()):
        assert process.poll() is None
        time.sleep(0.01)


def assert_same_run(actual, expected):
    toy.assert_same_state(*(torch.load(out / LAST)["state_dict"] for out in (actual, expected)))
    assert (actual / "metrics.csv").read_text() == (expected / "metrics.csv").read_text()


@pytest.fixture(scope="module")
def two_ranks(start, shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("two_ranks")
    command = [*COMMAND, "fit", "--config", "multi_gpu", *pretrain(shapes, out)[1:], "--trainer.devices", 2]
    assert start(*command).wait(600) == 0
    return out


@pytest.mark.weekly
def test_two_nodes_under_torchrun_equal_two_ranks(start, two_ranks, shapes, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={toy.free_port()}"]
    command = ["-m", "prednext_lightning", "fit", "--config", "torchrun", *pretrain(shapes, tmp_path)[1:]]
    nodes = [start(*torchrun, f"--node-rank={node}", *command) for node in range(2)]
    assert [node.wait(600) for node in nodes] == [0, 0]
    assert_same_run(tmp_path, two_ranks)


@pytest.mark.weekly
def test_sigterm_then_sigkill_then_slurm_end_as_an_unbroken_run(start, two_ranks, shapes, tmp_path):
    command = [*COMMAND, *pretrain(shapes, tmp_path), "--trainer.devices", 2]
    # As a scheduler does, the signal goes to every process, loader workers included.
    process = start(*command, "--data.num_workers", 1)
    wait_for_step(process, tmp_path, 1)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(600) == 143
    stopped_at = torch.load(tmp_path / LAST)["global_step"]
    assert 2 <= stopped_at < 12

    process = start(*command, "--trainer.checkpoint_minutes", 0)
    wait_for_step(process, tmp_path, random.Random(0).randint(stopped_at, 14))
    time.sleep(random.Random(0).uniform(0, 0.2))
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert stopped_at < torch.load(tmp_path / LAST)["global_step"] < 24

    job = {"NTASKS": 2, "NTASKS_PER_NODE": 2, "JOB_NAME": "job", "JOB_ID": 1, "NODEID": 0, "NODELIST": "127.0.0.1"}
    port, tasks = str(toy.free_port()), []
    for rank in range(2):
        slurm = {f"SLURM_{name}": str(value) for name, value in {**job, "PROCID": rank, "LOCALID": rank}.items()}
        tasks.append(start(*command[:4], "--config", "slurm", *command[4:], MASTER_PORT=port, **slurm))
    assert [task.wait(600) for task in tasks] == [0, 0]
    assert_same_run(tmp_path, two_ranks)


def test_two_ranks_save_on_sigterm_and_their_checkpoint_scores_and_predicts_the_same_on_one_and_on_two(
    start, shapes, tmp_path
):
    process = start(*COMMAND, *pretrain(shapes, stopped := tmp_path / "stopped"), "--trainer.devices", 2)
    wait_for_step(process, stopped, 1)
    os.killpg(process.pid, signal.SIGTERM)
    assert process.wait(600) == 143

    data = [*folder_data(shapes), *CLIP]
    prednext("fit", "--model", "Finetune", "--model.pretrained", stopped / LAST, *data, *ONE_EPOCH, out=tmp_path)
    seven = tmp_path / "seven"
    shutil.copytree(shapes, seven)
    folder = next((seven / "test").iterdir())
    shutil.copy(folder / "000.mp4", folder / "001.mp4")
    test = ["test", "--ckpt_path", tmp_path / LAST, *folder_data(seven)]
    prednext(*test, out=tmp_path / "one")
    assert start(*COMMAND, *test, "--trainer.devices", 2, "--trainer.default_root_dir", tmp_path / "two").wait(600) == 0
    one, two = results(tmp_path / "one"), results(tmp_path / "two")
    assert one["videos"] == 7
    for key in ("videos", "top1", "top5", "per_class"):
        assert two[key] == one[key]

    predict = ["predict", tmp_path / LAST, seven / "test", "--num_workers", 0, "--accelerator", "cpu", "--top", 1]
    prednext(*predict, "--out", tmp_path / "one.csv")
    assert start(*COMMAND, *predict, "--devices", 2, "--out", tmp_path / "two.csv").wait(600) == 0
    rows = [
        [line.split(",")[:2] for line in (tmp_path / name).read_text().splitlines()] for name in ("one.csv", "two.csv")
    ]
    assert len(rows[0]) == 8
    assert rows[0] == rows[1]


def test_a_command_that_went_well_prints_nothing_after_its_result(shapes, tmp_path):
    fit = ["fit", "--model", "Finetune", *BACKBONE, *folder_data(shapes), *CLIP, *ONE_EPOCH]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = subprocess.run([*COMMAND, *fit], cwd=tmp_path, check=True, **output).stdout
    assert printed.splitlines()[-1] == f"The checkpoint is runs/Finetune-VideoFolder/{LAST}"
    assert "Warning" not in printed
