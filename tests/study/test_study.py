import json
import shlex
import signal
import sys
from functools import cache

import pytest
import torch
import yaml

from prednext_lightning.backbones import SEWResNet
from prednext_lightning.cli import main
from prednext_lightning.commands.study import _resolve, study
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.pretrain import Objective
from prednext_lightning.report.examples import Sample
from prednext_lightning.report.manifest import Manifest
from prednext_lightning.tasks.retrieval import Retrieval
from prednext_lightning.tasks.trainable import Trainable
from tests.study.toy_data import TINY, write_imagenet, write_yaml

PRETRAIN = "--config simclr --model.hidden_dim 8 --model.projection_dim 8"
GRID = TINY | {"data": {"ucf101": "--data UCF101"}, "pretrain": PRETRAIN, "pretrain_on": "ucf101", "rows": {"A": None}}


@pytest.fixture
def run(tmp_path, roots):
    def run(changes=(), **options):
        file = write_yaml(tmp_path / "grid.yaml", GRID | dict(changes))
        return study([file], **{"root": {"ucf101": roots["ucf101"]}, "out": tmp_path, "report": False} | options)

    return run


@pytest.fixture
def planned(run, capsys):
    def planned(changes=(), **options):
        capsys.readouterr()
        run(changes, print_commands=True, **options)
        return [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    return planned


def test_an_interrupted_study_finishes_without_repeating_a_step(run, planned, tmp_path, monkeypatch):
    grid = {
        "options": TINY["options"].replace("max_steps 1", "max_epochs 3"),
        "finetune_on": "ucf101",
        "rows": {"A": None, "Probe": {"finetune": "--model.linear_probe true"}},
    }
    steps, log_losses = [], Trainable.log_losses

    def note_and_stop_once(self, losses):
        steps.append((isinstance(self, Objective) or self.linear_probe, type(self).__name__, self.global_step))
        if len(steps) == 5:
            signal.raise_signal(signal.SIGTERM)
        log_losses(self, losses)

    monkeypatch.setattr(Trainable, "log_losses", note_and_stop_once)
    # Parsing is slow, and no config changes between these calls.
    monkeypatch.setattr(sys.modules[study.__module__], "_resolve", cache(_resolve))
    with pytest.raises(SystemExit, match="143"):
        run(grid)
    assert len(steps) == 5
    folders = [entry.folder for entry in Manifest.read(run(grid)).entries]

    # One pretraining served both fine-tunings, and each of the three took each of its steps once.
    assert len(steps) == len(set(steps)) == 9
    assert len(set(folders)) == 5
    assert sum((folder / "results.json").exists() for folder in folders) == 2
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").rglob("*")}
    run(grid)
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").rglob("*")} == written

    # A changed fine-tuning runs again, from the pretraining that has finished.
    left = planned(grid | {"finetune": "--model.lr 0.1"}, rows="a")
    assert [(name.split("-")[1], after) for name, after, _ in left] == [("finetune", "-"), ("test", left[0][0])]
    assert str(folders[0]) in left[0][2]
    assert [entry.row for entry in Manifest.read(tmp_path / "grid").entries] == ["A"] * 3


def test_a_training_that_stopped_early_has_finished(run, planned):
    stopping = "--trainer.callbacks+ EarlyStopping --trainer.callbacks.monitor loss_epoch"
    options = TINY["options"].replace("max_steps 1", "max_epochs 9")
    grid = {"options": f"{options} {stopping} --trainer.callbacks.stopping_threshold 99"}
    (entry,) = Manifest.read(run(grid)).entries
    assert Checkpoint.read(entry.folder / "checkpoints/last.ckpt").provenance.history[-1]["epochs"] == 1
    assert planned(grid) == []


def test_printed_commands_run_as_they_are_and_count_as_finished(planned):
    grid = {"retrieve_on": "ucf101", "rows": {"It's <b>": None}}
    (first, nothing, fit), (_, after, test) = planned(grid)
    assert (nothing, after) == ("-", first)
    for command in (fit, test):
        main(shlex.split(command)[1:])
    assert planned(grid) == []


def test_only_what_changes_a_number_makes_a_new_run(planned, tmp_path):
    config = write_yaml(tmp_path / "mine.yaml", {"model": {"init_args": {"temperature": 0.1}}})
    same = "--model.temperature 0.5 --data.num_workers 3 --trainer.devices 2 --model.backbone.recompute true"
    rows = {"A": None, "Same": {"pretrain": f"{same} --config knn"}, "Cold": {"pretrain": f"--config {config}"}}
    before = [name for name, *_ in planned({"rows": rows}, seeds="0,1")]
    assert [name[: -len("-0123456789")] for name in before] == [
        f"{row}-pretrain-ucf101-seed{seed}" for seed in (0, 1) for row in ("a", "cold")
    ]
    write_yaml(tmp_path / "mine.yaml", {"model": {"init_args": {"temperature": 0.2}}})
    assert planned({"rows": rows}, rows="cold")[0][0] not in before
    # The rows and seeds of the earlier call stay in the study, but not their runs from before the edit.
    entries = Manifest.read(tmp_path / "grid").entries
    assert [entry.folder.name in before for entry in entries] == [True] * 4 + [False] * 2


def test_an_edit_to_a_users_class_or_to_the_weights_makes_a_new_run(planned, tmp_path, monkeypatch):
    code = "from prednext_lightning import AuxiliaryLoss\nclass Mine(AuxiliaryLoss):\n    weight = 1\n"
    (tmp_path / "my_study_loss.py").write_text(code)
    write_imagenet(tmp_path / "w.pt")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_study_loss", raising=False)
    grid = {"rows": {"A": {"pretrain": "--model.auxiliary my_study_loss.Mine", "start_from": str(tmp_path / "w.pt")}}}
    names = [planned(grid)[0][0]]
    (tmp_path / "my_study_loss.py").write_text(code.replace("1", "2"))
    names.append(planned(grid)[0][0])
    torch.save(SEWResNet(width=2).state_dict(), tmp_path / "w.pt")
    assert len({*names, planned(grid)[0][0]}) == 3


def test_sigterm_during_a_test_stops_the_study_after_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Retrieval, "on_test_epoch_start", lambda self: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        run({"retrieve_on": "ucf101"}, seeds="0,1")
    assert len(list(tmp_path.glob("runs/*-retrieve-*"))) == 1
    assert len(list(tmp_path.glob("runs/*"))) == 2  # with its pretraining


def test_a_failure_stops_only_what_builds_on_it(run, tmp_path):
    rows = {"Bad": {"pretrain": "--model.temperature -1", "retrieve_on": "ucf101"}, "Good": None}
    with pytest.raises(TrainingError, match=r"1 of the jobs failed(.|\n)*bad-pretrain.*temperature"):
        run({"rows": rows})
    assert [path.parent.name.split("-")[0] for path in tmp_path.glob("runs/*/checkpoints")] == ["good"]
    assert not list(tmp_path.glob("runs/bad-retrieve*"))


@pytest.mark.weekly
def test_a_job_on_two_ranks_runs_apart_and_keeps_the_same_examples(run, planned, tmp_path):
    grid = {"retrieve_on": "ucf101", "network": f"{TINY['network']} --model.backbone.neuron IF"}
    grid["network"] += " --model.backbone.neuron.v_threshold 0.01"
    pretraining, one = (entry.folder for entry in Manifest.read(run(grid)).entries)
    first = json.loads((one / "results.json").read_text())
    (one / "results.json").unlink()
    expected = Sample.read(one / first["examples"])
    (one / first["examples"]).unlink()

    run(grid, options="--trainer.devices 2")
    sample = Sample.read(one / json.loads((one / "results.json").read_text())["examples"])
    assert int(yaml.safe_load((one / "config_test.yaml").read_text())["trainer"]["devices"]) == 2
    assert Checkpoint.read(pretraining / "checkpoints/last.ckpt").progress["step"] == 1
    assert sample.features.shape == (2, 16, 16) and sample.features.any()
    torch.testing.assert_close(sample.features, expected.features)
    assert list(sample.classes) == list(sample.frame_classes[:, 0]) == ["Left", "Right"]
    assert sample.frames.shape == (2, 4, 128, 128, 3) and (sample.frames == expected.frames).all()


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"rows": {"A": None, "B": {"pretrain": "--model.lrr 1"}}}, {}, r"Row 'B', pretrain on ucf101: (.|\n)*lrr"),
        ({}, {"root": None}, "--root.ucf101 DIR"),
        ({}, {"root": {"ucf101": "/no/such/folder"}}, "/no/such/folder does not exist"),
        ({}, {"root": {"ucf": "x"}}, "no data set 'ucf'. It has: ucf101"),
        ({}, {"options": "--trainer.max_time 00:01:00:00"}, "half-trained"),
        ({}, {"seeds": "0,one"}, "whole numbers"),
        ({}, {"without": "ucf101"}, "nothing to run"),
        ({"start_from": "/no/such.pt"}, {}, "/no/such.pt"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(run, tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        run(changes, **options)
    assert not (tmp_path / "runs").exists()
