"""A stop and a resume change no bit, and no stop or second run loses a checkpoint."""

import csv
import os
import signal

import pytest
import torch
from lightning.pytorch.callbacks import BackboneFinetuning, EarlyStopping, GradientAccumulationScheduler
from torch import nn

from prednext_lightning import Finetune, MoCo
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.neurons import IF
from prednext_lightning.running.folder import default_folder
from prednext_lightning.specs import Recorded
from tests import toy

LAST = "checkpoints/last.ckpt"


class WithDropout(Recorded):
    out_features = 16

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(SEWResNet(width=2), nn.Dropout(0.2))

    def forward(self, clips):
        return self.net(clips)


def fit(folder, kind="moco", ckpt_path="last", **options):
    torch.manual_seed(0)
    model = toy.objective(MoCo, True, backbone=WithDropout()) if kind == "moco" else Finetune(WithDropout())
    trainer = toy.trainer(folder, **{"max_epochs": 3, "log_every_n_steps": 1, "checkpoint_minutes": 0, **options})
    trainer.fit(model, toy.ToyData(range(13), validate=kind != "moco"), ckpt_path=ckpt_path)


def assert_same_run(first, second):
    expected, actual = torch.load(first / LAST), torch.load(second / LAST)
    toy.assert_same_state(actual["state_dict"], expected["state_dict"])
    toy.assert_same_state(actual["optimizer_states"][0]["state"], expected["optimizer_states"][0]["state"])
    assert actual["lr_schedulers"] == expected["lr_schedulers"]
    assert (second / "metrics.csv").read_text() == (first / "metrics.csv").read_text()


@pytest.mark.parametrize(
    ("kind", "options", "stops"),
    [
        ("moco", {}, [0, 1, 1, 1, 2]),
        ("moco", {"checkpoint_minutes": 60}, [5, 1]),
        ("moco", {"accumulate_grad_batches": 2}, [1, 2, 2, 3]),
        ("moco", {"max_epochs": None, "max_steps": 8}, [2, 1, 1, 2]),
        ("moco", {"limit_train_batches": 2}, [1, 2]),
        ("finetune", {}, [2, 1, 1]),
        ("finetune", {"precision": "64-true", "max_epochs": 1}, [2]),
    ],
)
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(kind, options, stops, tmp_path):
    fit(tmp_path / "whole", kind, **options)
    for batches in stops:
        with pytest.raises(ConnectionAbortedError):
            fit(tmp_path / "broken", kind, callbacks=[toy.StopAt(batches)], **options)
    fit(tmp_path / "broken", kind, **options)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    fit(tmp_path / "broken", kind, **options)  # A finished run that is requeued does nothing.
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize(
    ("callback", "options", "stop", "steps"),
    [
        (lambda: EarlyStopping("loss_epoch", min_delta=9, patience=1), {}, 4, 6),
        (lambda: EarlyStopping("val_top1", 9, 1, check_on_train_epoch_end=False), {"val_check_interval": 1}, 1, 2),
        (lambda: GradientAccumulationScheduler({1: 2}), {}, 5, 7),
        (lambda: BackboneFinetuning(1), {"max_epochs": 2}, 4, 6),
    ],
)
def test_lightnings_callbacks_resume_as_in_an_unbroken_run(callback, options, stop, steps, tmp_path):
    options = options | {"num_sanity_val_steps": 0}
    fit(tmp_path / "whole", "finetune", callbacks=[callback()], **options)
    with pytest.raises(ConnectionAbortedError):
        fit(tmp_path / "broken", "finetune", callbacks=[callback(), toy.StopAt(stop)], **options)
    for _ in range(2):
        fit(tmp_path / "broken", "finetune", callbacks=[callback()], **options)
        assert_same_run(tmp_path / "whole", tmp_path / "broken")
    saved = torch.load(tmp_path / "broken" / LAST)
    assert saved["global_step"] == steps
    assert (saved["optimizer_states"][0]["param_groups"][0]["lr"] == 0) != isinstance(callback(), EarlyStopping)


def test_a_resume_records_another_precision_and_refuses_another_accumulation(tmp_path):
    fit(tmp_path, "finetune", max_steps=1)
    fit(tmp_path, "finetune", max_steps=2, precision="bf16-mixed")
    assert torch.load(tmp_path / LAST)["prednext"]["history"][-1]["precision"] == "32-true then bf16-mixed"
    with pytest.raises(InputError, match="accumulation_schedule was None"):
        fit(tmp_path, "finetune", callbacks=[GradientAccumulationScheduler({1: 2})])


def test_the_last_run_is_the_newest_whatever_was_deleted_or_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("X", "X-3", "X-10", "X-Y-20"):
        (tmp_path / "runs" / name).mkdir(parents=True)
        (tmp_path / "runs" / name / "metrics.csv").touch()
    (tmp_path / "runs/X-11").mkdir()
    assert (default_folder("X", latest=True).name, default_folder("X").name) == ("X-10", "X-12")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    fit(folder := tmp_path_factory.mktemp("whole"))
    return folder


@pytest.mark.parametrize("step", [3, 5, 8])
def test_sigterm_saves_and_exits_with_a_failure(step, whole, tmp_path):
    with pytest.raises(SystemExit) as stopped:
        fit(tmp_path, checkpoint_minutes=60, callbacks=[toy.At(step, lambda _: signal.raise_signal(signal.SIGTERM))])
    assert stopped.value.code == 143
    assert torch.load(tmp_path / LAST)["global_step"] == step + 1
    fit(tmp_path)
    assert_same_run(whole, tmp_path)


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    """A job of one task, with an scontrol that notes its arguments."""
    scontrol = tmp_path / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@" > "$0.log"\n')
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    job = {"NTASKS": 1, "JOB_NAME": "job", "JOB_ID": 42, "PROCID": 0, "LOCALID": 0, "NODEID": 0}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    return tmp_path / "scontrol.log"


def test_slurms_signal_saves_and_requeues_and_a_stray_hpc_checkpoint_is_not_loaded(slurm, whole, tmp_path):
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("another run's")
    with pytest.raises(SystemExit):
        fit(tmp_path, checkpoint_minutes=60, callbacks=[toy.At(3, lambda _: signal.raise_signal(signal.SIGUSR1))])
    assert slurm.read_text() == "requeue 42\n"
    fit(tmp_path)
    assert_same_run(whole, tmp_path)
    assert (tmp_path / "hpc_ckpt_1.ckpt").read_text() == "another run's"


@pytest.mark.parametrize("name", ["projector.layers.3.bias", "backbone.net.0.layer4.1.bn2.running_var"])
def test_nan_stops_the_run_and_leaves_the_last_good_checkpoint(name, tmp_path):
    with pytest.raises(TrainingError, match="last checkpoint is untouched"):
        fit(tmp_path, callbacks=[toy.At(4, lambda module: module.state_dict()[name].fill_(torch.nan))])
    saved = torch.load(tmp_path / LAST)
    assert saved["global_step"] == 4
    assert all(value.isfinite().all() for value in saved["state_dict"].values())


def test_a_full_disk_stops_the_run_and_leaves_the_previous_checkpoint(whole, tmp_path, monkeypatch):
    with pytest.raises(TrainingError, match="No space left"):
        fit(tmp_path, callbacks=[toy.At(4, lambda _: monkeypatch.setattr(os, "fsync", toy.no_space))])
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["last.ckpt"]
    monkeypatch.undo()
    fit(tmp_path)
    assert_same_run(whole, tmp_path)


def test_a_second_run_leaves_the_first_intact(whole):
    before = {path: path.read_bytes() for path in whole.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="holds an earlier run"):
        fit(whole, ckpt_path=None)
    assert {path: path.read_bytes() for path in whole.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"lr": 0.5}, {}, "model.lr was 0.002 and is now 0.5"),
        ({"temperature": 0.1}, {}, "model.temperature"),
        ({}, {"batch_size": 2}, "data.batch_size"),
        ({}, {"train": range(1, 9)}, "training videos"),
    ],
)
def test_a_resume_with_other_settings_is_refused(model, data, message, tmp_path):
    toy.trainer(tmp_path).fit(toy.objective(), toy.ToyData())
    with pytest.raises(InputError, match=message):
        toy.trainer(tmp_path, max_epochs=2).fit(toy.objective(**model), toy.ToyData(**data), ckpt_path="last")


def test_a_resume_with_other_clipping_or_the_default_backbone_is_refused(tmp_path):
    toy.trainer(tmp_path, gradient_clip_val=1, gradient_clip_algorithm="value").fit(toy.objective(), toy.ToyData())
    with pytest.raises(InputError, match=r"backbone\.width was 2.*gradient_clip_val was 1"):
        toy.trainer(tmp_path).fit(toy.objective(backbone=None), toy.ToyData(), ckpt_path="last")


def test_a_resume_without_its_pretrained_file_rebuilds_the_target_encoder_too(tmp_path):
    toy.trainer(tmp_path / "first").fit(toy.objective(backbone=SEWResNet(neuron=IF())), toy.ToyData(range(4)))
    options = {"backbone": None, "pretrained": tmp_path / "first" / LAST}
    toy.trainer(tmp_path).fit(toy.objective(MoCo, **options), toy.ToyData(range(4)))
    options["pretrained"].unlink()
    toy.trainer(tmp_path).fit(model := toy.objective(MoCo, **options), toy.ToyData(range(4)), ckpt_path="last")
    assert type(model.backbone.sn1) is type(model.target[0].sn1) is IF


def test_a_fit_cannot_start_in_the_folder_of_a_running_one(tmp_path):
    def second_fit(model):
        with pytest.raises(InputError, match="Another fit is running"):
            fit(tmp_path)

    fit(tmp_path, callbacks=[toy.At(0, second_fit)])
    assert torch.load(tmp_path / LAST)["global_step"] == 9


def test_max_time_counts_from_each_start(tmp_path):
    fit(tmp_path, max_epochs=1, max_time={"hours": 1})
    assert "Timer" not in torch.load(tmp_path / LAST)["callbacks"]


def test_a_log_that_cannot_be_written_stops_the_run(tmp_path, monkeypatch):
    def fill_the_disk(model):
        monkeypatch.setattr(csv, "DictWriter", toy.no_space)

    with pytest.raises(TrainingError, match=r"the logs.*No space left"):
        fit(tmp_path, callbacks=[toy.At(4, fill_the_disk)])
    assert torch.load(tmp_path / LAST)["global_step"] >= 4


def test_a_second_test_keeps_the_first_results(tmp_path):
    trainer = toy.trainer(tmp_path)
    trainer.fit(Finetune(SEWResNet(width=2)), toy.ToyData())
    trainer.test(datamodule=toy.ToyData(), ckpt_path="last")
    first = (tmp_path / "results.json").read_text()
    trainer.test(datamodule=toy.ToyData(test=range(50, 53)), ckpt_path="last")
    assert (tmp_path / "results.1.json").read_text() == first != (tmp_path / "results.json").read_text()
