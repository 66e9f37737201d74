"""`prednext fit` and `prednext test`, through the real command line."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from prednext_lightning import load_backbone
from prednext_lightning.formats.checkpoints import Checkpoint
from tests import toy
from tests.commands.shell import BACKBONE, CLIP, HEADS, LAST, ONE_EPOCH, folder_data, prednext, results


def test_a_run_writes_its_config_metrics_events_and_checkpoint(pretrained):
    config = yaml.safe_load((pretrained / "config_fit.yaml").read_text())
    assert config["data"]["init_args"]["frames"] == 3
    with (pretrained / "metrics.csv").open() as file:
        assert -1 <= float(list(csv.DictReader(file))[-1]["loss_epoch"]) <= 1
    assert list(pretrained.rglob("events.out.tfevents*"))
    assert load_backbone(pretrained / LAST).sn1.v_threshold == 0.7


def test_a_checkpoint_alone_gives_the_model_classes_and_clips(finetuned, shapes, tmp_path):
    prednext("test", "--ckpt_path", finetuned / LAST, *folder_data(shapes), out=tmp_path)
    scores = results(tmp_path)
    assert (scores["videos"], scores["clips"], scores["clip"]["frames"], scores["clip"]["size"]) == (6, 3, 3, 16)
    assert sorted(scores["per_class"]) == sorted(path.name for path in (shapes / "test").iterdir())
    assert scores["history"][0]["model"]["class_path"] == "prednext_lightning.SimSiam"
    assert (tmp_path / "config_test.yaml").exists()


def test_options_beside_a_checkpoint_apply_even_before_their_class(finetuned, shapes, tmp_path):
    options = ["--model.test_clips", "1", "--data.frames", "2", "--model.backbone.neuron.v_threshold", "0.4"]
    prednext("test", "--ckpt_path", finetuned / LAST, *options, *folder_data(shapes), out=tmp_path)
    scores = results(tmp_path)
    assert (scores["clips"], scores["clip"]["frames"], scores["clip"]["size"]) == (1, 2, 16)
    assert scores["model"]["init_args"]["backbone"]["init_args"]["neuron"]["init_args"]["v_threshold"] == 0.4


def test_naming_the_backbone_keeps_the_pretrained_settings(pretrained, shapes, tmp_path):
    model = ["--model", "Retrieval", "--model.pretrained", pretrained / LAST]
    prednext("test", *model, *BACKBONE[:2], "--model.backbone.recompute", "true", *folder_data(shapes), out=tmp_path)
    scores = results(tmp_path)
    backbone = scores["model"]["init_args"]["backbone"]["init_args"]
    assert (backbone["width"], backbone["recompute"], backbone["neuron"]["init_args"]["v_threshold"]) == (2, True, 0.7)
    assert (scores["videos"], scores["gallery_videos"], scores["clip"]["frames"]) == (6, 12, 3)


def test_a_saved_config_resumes_its_run_without_the_pretrained_file(finetuned, tmp_path):
    out = shutil.copytree(finetuned, tmp_path / "moved")
    prednext("fit", "--config", out / "config_fit.yaml", "--ckpt_path", "last", "--trainer.max_epochs", "2", out=out)
    assert torch.load(out / LAST)["global_step"] == 4
    assert [(each["seed"], each["epochs"]) for each in Checkpoint.read(out / LAST).provenance.history] == [
        (3, 1),
        (0, 2),
    ]


def test_saved_configs_serve_test_again(finetuned, tmp_path):
    prednext("test", "--config", finetuned / "config_fit.yaml", "--ckpt_path", finetuned / LAST, out=tmp_path)
    prednext("test", "--config", tmp_path / "config_test.yaml", out=tmp_path / "again")
    assert results(tmp_path / "again") == results(tmp_path)


def test_a_repeated_command_resumes_and_a_baseline_in_its_folder_does_not(shapes, tmp_path, capsys):
    network = ["--model.backbone.width", 2, "--model.backbone.neuron.v_threshold", 0.3]
    baseline = ["fit", "--model", "SimCLR", *HEADS, *network, *folder_data(shapes), *CLIP, "--ckpt_path", "last"]
    auxiliaries = ["--model.auxiliary+=PredNext", "--model.auxiliary+=ForcedConsistency"]
    for epochs in (1, 2):
        prednext(*baseline, *auxiliaries, "--trainer.max_epochs", epochs, out=tmp_path)
    assert (torch.load(tmp_path / LAST)["global_step"], load_backbone(tmp_path / LAST).sn1.v_threshold) == (4, 0.3)
    for more, message in (([], "model.auxiliary was"), ([*auxiliaries, "--model.pretrained", "x"], "could not apply")):
        with pytest.raises(SystemExit):
            prednext(*baseline, *more, out=tmp_path)
        assert message in capsys.readouterr().err


def test_a_test_folder_that_lacks_a_class_keeps_the_labels(finetuned, shapes, tmp_path):
    correct = 0
    classes = sorted((shapes / "test").iterdir())
    for number, kept in enumerate([classes[:2], classes[2:], classes]):
        for folder in kept:
            shutil.copytree(folder, tmp_path / f"{number}/test" / folder.name)
        shutil.copytree(shapes / "train", tmp_path / f"{number}/train")
        prednext("test", "--ckpt_path", finetuned / LAST, *folder_data(tmp_path / str(number)), out=tmp_path)
        correct += round(results(tmp_path)["top5"] * len(kept)) * (-1 if kept is classes else 1)
    assert correct == 0


def test_with_no_folder_given_each_fit_gets_its_own_and_last_finds_it(shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["fit", "--model", "Finetune", *BACKBONE, *folder_data(shapes), *CLIP]
    prednext(*command, *ONE_EPOCH)
    prednext(*command, *ONE_EPOCH)
    prednext(*command, "--trainer.max_epochs", "2", "--ckpt_path", "last")
    steps = {run.name: torch.load(run / LAST)["global_step"] for run in Path("runs").iterdir()}
    assert steps == {"Finetune-VideoFolder": 2, "Finetune-VideoFolder-2": 4}
    prednext("test", "--ckpt_path", f"runs/Finetune-VideoFolder/{LAST}", *folder_data(shapes))
    assert results(Path("runs/Finetune-VideoFolder"))["videos"] == 6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --model SimCLR --model.temprature 1 {data}", "temprature"),
        ("fit --model simclr {data}", "MoCo, Retrieval, SimCLR"),
        ("fit --model Finetune {data} --trainer.limit_train_batches 0.1", "limit_train_batches"),
        ("fit --model SimCLR {data} --trainer.overfit_batches 1", "overfit_batches"),
        ("fit --model SimCLR --model.temperature 0 {data}", "temperature must be above 0"),
        ("fit --model SimCLR --model.backbone my_parts.Shallow {data}", "--model.backbone: No module named 'my_parts'"),
        ("fit --model SimCLR --model.backbone.neuron lif {data}", "--model.backbone.neuron: lif is unknown"),
        ("fit --model SimCLR --model.backbone.width x {data}", "--model.backbone.width: Expected a <class 'int'>"),
        ("fit --model SimCLR", "--data is missing"),
        ("fit --model SimCLR --data.root videos", "--data is missing"),
        ("fit {data}", "model"),
        ("fit --config simclrr {data}", "shipped config"),
        ("fit --model Retrieval {data}", "prednext test"),
        ("fit --model Finetune --model.pretrained typo.ckpt {data}", "typo.ckpt"),
        ("fit --model SimCLR {data} --data.root nowhere", "does not exist"),
        ("fit --model SimCLR {data} --trainer.devices 0", "devices"),
        ("fit --model SimCLR {data} --trainer.precision 17", "17"),
        ("fit --model SimCLR {data} --seed_everything -1", "--seed_everything must be from 0"),
        ("fit --model SimCLR {data} --trainer.accumulate_grad_batches 0", "accumulate_grad_batches must be 1 or more"),
        ("fit --model SimCLR {data} --trainer.check_val_every_n_epoch 0", "check_val_every_n_epoch must be 1 or more"),
        ("test --ckpt_path {pretrained} {data}", "--model Retrieval"),
        ("test --ckpt_path {finetuned} {data} --model Retrieval", "--model.pretrained"),
        ("test --ckpt_path {finetuned} {data} --model.backbone.width 3", "conv1.weight"),
        ("test --ckpt_path {finetuned} {data} --model.pretrained {pretrained}", "could not apply"),
        ("test --ckpt_path best {data}", "leak"),
        ("test --ckpt_path last {data}", "no checkpoint file"),
    ],
)
def test_bad_input_gets_one_clear_message_and_leaves_the_folder_usable(
    command, message, shapes, pretrained, finetuned, tmp_path, capsys
):
    data = " ".join(folder_data(shapes))
    with pytest.raises(SystemExit) as stopped:
        prednext(
            *command.format(data=data, pretrained=pretrained / LAST, finetuned=finetuned / LAST).split(), out=tmp_path
        )
    error = capsys.readouterr().err.partition(": error: ")[2]
    assert stopped.value.code == 2
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "metrics.csv").exists()


def test_a_config_saved_on_windows_or_pasted_reads_as_a_clean_one(tmp_path, capsys):
    text = "# café\nmodel:\n  class_path: SimCLR\n\n  init_args:\n    lr: 1e-4\n"
    printed = []
    windows, pasted = text.replace("\n", "\r\n"), f"```yaml\n{text}```\n".replace(" ", "\xa0")
    for content in (text.encode(), windows.encode("utf-8-sig"), windows.encode("utf-16"), pasted.encode()):
        (tmp_path / "own.yaml").write_bytes(content)
        with pytest.raises(SystemExit):
            prednext("fit", "--config", tmp_path / "own.yaml", "--config=prednext", "--print_config")
        printed.append(yaml.safe_load(capsys.readouterr().out))
    assert printed == [printed[0]] * 4
    assert printed[0]["model"]["init_args"]["lr"] == 1e-4
    assert printed[0]["model"]["init_args"]["auxiliary"]["class_path"] == "prednext_lightning.PredNext"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no options"),
        ("model:\n\tclass_path: MoCo", "a tab stands where only spaces may in line 2"),
        ("model: MoCo\nmodel: BYOL", "again in line 2"),
        ("model: &m {init_args: *m}", "*m refers to itself"),
        pytest.param("model: " + "[" * 5000 + "]" * 5000, "nested over", id="deep"),
        pytest.param("0: &0 []" + "".join(f"\n{n + 1}: &{n + 1} [*{n}]" for n in range(99)), "nested over", id="chain"),
        pytest.param("0: &0 []" + "".join(f"\n{n + 1}: &{n + 1} [*{n}, *{n}]" for n in range(30)), "expands", id="big"),
        ("trainer: {default_root_dir: 2027}", "in quotes"),
        ("# caf\udce9", "Save it as UTF-8"),
    ],
)
def test_an_unclear_config_is_refused_with_the_cause(text, message, tmp_path, capsys):
    (tmp_path / "own.yaml").write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(SystemExit):
        prednext("fit", "--config", tmp_path / "own.yaml")
    assert message in capsys.readouterr().err


def test_a_configs_values_mean_what_they_say(tmp_path, capsys):
    text = "trainer: {default_root_dir: 2027-01-05, max_time: 10:00:00:00, benchmark: no}\nmodel: SimCLR\n"
    (tmp_path / "own.yaml").write_text(text + "data: {class_path: VideoFolder, init_args: {root: 007, stride: 010}}")
    with pytest.raises(SystemExit):
        prednext("fit", "--config", tmp_path / "own.yaml", "--data.frames", "012", "--print_config")
    printed = yaml.safe_load(capsys.readouterr().out)
    trainer, data = printed["trainer"], printed["data"]["init_args"]
    assert (trainer["default_root_dir"], trainer["max_time"], trainer["benchmark"]) == (
        "2027-01-05",
        "10:00:00:00",
        False,
    )
    assert (data["root"], data["stride"], data["frames"]) == ("007", 10, 12)


@pytest.mark.parametrize("command", ["fit --model SimCLR --trainer.default_root_dir", "report a --out"])
def test_a_url_makes_no_local_folder(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        prednext(*command.split(), "s3://bucket/run")
    assert "Cannot write to s3://" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_failed_write_names_its_file(pretrained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("os.fsync", toy.no_space)
    with pytest.raises(SystemExit):
        prednext("export", pretrained / LAST, "--out", tmp_path / "x.safetensors")
    assert f"{tmp_path / 'x.safetensors'}: No space left" in capsys.readouterr().err


def printed_neuron(capsys, *options):
    with pytest.raises(SystemExit):
        prednext("fit", "--model", "Finetune", *options, "--print_config")
    return yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]["backbone"]["init_args"]["neuron"]["init_args"]


def test_another_class_takes_no_argument_that_the_user_never_gave(pretrained, tmp_path, capsys):
    neuron = printed_neuron(capsys, "--model.pretrained", pretrained / LAST, "--model.backbone.neuron", "CLIF")
    assert (neuron["reset"], neuron["surrogate"]) == ("soft", "rectangle")
    jelly = "spikingjelly.activation_based"
    node = {
        "class_path": f"{jelly}.neuron.LIFNode",
        "init_args": {"surrogate_function": {"class_path": f"{jelly}.surrogate.ATan"}},
    }
    backbone = {"class_path": "prednext_lightning.backbones.SEWResNet", "init_args": {"neuron": node}}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump({"model": {"init_args": {"backbone": backbone}}}))
    assert printed_neuron(capsys, "--config", tmp_path / "own.yaml")["surrogate_function"]["init_args"]["alpha"] == 2


def test_help_does_not_load_torch():
    command = [sys.executable, "-X", "importtime", "-m", "prednext_lightning", "--help"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in printed.stdout
    assert "prednext_lightning.cli" in printed.stderr
    assert "torch" not in printed.stderr


def test_another_resnet_takes_the_saved_width_and_neuron(pretrained, capsys):
    options = ["--model.backbone", "SpikingResNet", "--model.pretrained", pretrained / LAST]
    assert printed_neuron(capsys, *options)["v_threshold"] == 0.7


@pytest.mark.parametrize("command", ["embed a b", "search a b c", "predict a b", "energy a b", "report a", "export a"])
def test_every_command_prints_its_config(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        prednext(*command.split(), "--print_config")
    assert (stopped.value.code, next(iter(yaml.safe_load(capsys.readouterr().out).values()))[0]) == (0, "a")
