"""Real worker processes, under scripts as users write them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from prednext_lightning import Finetune, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.synthetic import write_shapes
from tests import toy

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only on Linux do workers fork and outlast a signal.")

# It has no __main__ guard. Its workers note themselves, and wait while the file `hold` is there.
SCRIPT = """
import os, pathlib, time
from prednext_lightning import Finetune, Trainer, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.video import av_backend

decode = av_backend.decode
def noted(*args):
    pathlib.Path(f"worker{os.getpid()}").touch()
    while pathlib.Path("hold").exists():
        time.sleep(0.01)
    return decode(*args)
av_backend.decode = noted

print("started", flush=True)
data = VideoFolder("videos", frames=2, size=16, batch_size=4, num_workers=2)
trainer = Trainer(default_root_dir="run", max_epochs=2, accelerator="cpu", monitors=False, enable_progress_bar=False)
trainer.fit(Finetune(SEWResNet(width=2)), data, ckpt_path="last")
trainer.test(datamodule=data)
"""


@pytest.fixture
def start(tmp_path):
    write_shapes(tmp_path / "videos", train=3, test=1)
    (tmp_path / "script.py").write_text(SCRIPT)
    started = []

    def start(hold):
        (tmp_path / "hold").touch() if hold else (tmp_path / "hold").unlink(missing_ok=True)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, start_new_session=True, **output))
        wait_until(lambda: not hold or len(workers(tmp_path)) == 2)
        return started[-1]

    yield start
    (tmp_path / "hold").unlink(missing_ok=True)
    for process in started:
        process.kill()
        process.communicate()


def workers(folder):
    return [path.name.removeprefix("worker") for path in folder.glob("worker*")]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_sigterm_to_a_job_that_waits_for_data_saves_and_a_script_with_no_guard_runs_once(start, tmp_path):
    process = start(hold=True)
    os.killpg(process.pid, signal.SIGTERM)
    time.sleep(0.5)
    assert all(map(is_alive, workers(tmp_path)))
    (tmp_path / "hold").unlink()
    assert "exited unexpectedly" not in process.communicate(timeout=300)[0]
    assert (process.returncode, torch.load(tmp_path / "run/checkpoints/last.ckpt")["global_step"]) == (143, 1)

    process = start(hold=False)
    printed = process.communicate(timeout=300)[0]
    assert (process.returncode, printed.count("started")) == (0, 1)
    assert printed.splitlines()[-1].startswith("top5")


def test_workers_end_with_a_killed_trainer(start, tmp_path):
    start(hold=True).kill()
    wait_until(lambda: not any(map(is_alive, workers(tmp_path))))
    assert len(workers(tmp_path)) == 2


def test_where_workers_spawn_those_for_evaluation_start_once(tmp_path, monkeypatch):
    write_shapes(tmp_path, train=1, test=1)
    (tmp_path / "test").rename(tmp_path / "val")
    monkeypatch.setattr("multiprocessing.get_start_method", lambda allow_none=False: "spawn")
    pids = []

    class Noted(Finetune):
        def on_validation_batch_start(self, *args):
            pids.append(self.trainer.val_dataloaders._iterator._workers[0].pid)

    class Data(VideoFolder):
        def train_dataloader(self):
            self.num_workers = 0
            return super().train_dataloader()

        def val_dataloader(self):
            self.num_workers = 1
            return super().val_dataloader()

    trainer = toy.trainer(tmp_path / "run", max_epochs=3, num_sanity_val_steps=0, enable_checkpointing=False)
    trainer.fit(Noted(SEWResNet(width=2)), Data(tmp_path, frames=2, size=16))
    assert (len(pids), len(set(pids))) == (3, 1)
