"""Images through the command line: the recipe that follows from the data, the best epoch, and a resume."""

import csv

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from prednext_lightning import CIFAR10, Finetune, ImageFolder
from prednext_lightning.backbones import CIFAR10Net
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.energy import energy
from prednext_lightning.commands.predict import predict
from prednext_lightning.commands.run import run
from prednext_lightning.commands.search import search
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.metrics.neighbours import retrieve_
from prednext_lightning.neurons import PLIF, named_neurons
from tests import toy
from tests.commands.shell import CPU, LAST, QUICK, prednext, results
from tests.images import write_cifar, write_images


@pytest.fixture(autouse=True)
def _no_compiling(monkeypatch):
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--config cifar10 --model.backbone.neuron PLIF", (3, 1, False)),
        ("--config cifar10 --model.backbone.stem standard", (7, 0.5, False)),
        ("--config cifar10 --model.backbone.init_args.stem=standard", (7, 0.5, False)),
        ("--config cifar10 --model.backbone CIFAR10NetSeq --model.backbone.neuron IF", (3, 1, True)),
        ("--config cifar10 --config sub/outer.yaml", (3, 1, True)),
        ("--config imagenet --data.size 32 --model.backbone SpikingResNet", (7, 1, False)),
        ("--config cifar10 --model.backbone CIFAR10NetSeq --model.backbone.neuron.reset hard", (3, 1, False)),
    ],
)
def test_stem_threshold_and_reset_follow_the_task_unless_given(options, expected, tmp_path, monkeypatch):
    root = write_cifar(tmp_path, monkeypatch) if "cifar10" in options else write_images(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/outer.yaml").write_text("model: {class_path: Finetune, init_args: {backbone: network.yaml}}")
    (tmp_path / "sub/network.yaml").write_text("{class_path: CIFAR10NetSeq, init_args: {neuron: neuron.yaml}}")
    (tmp_path / "sub/neuron.yaml").write_text("class_path: prednext_lightning.neurons.PLIF")
    args = ["fit", "--model", "Finetune", *options.split(), "--model.backbone.width", "2", "--data.root", str(root)]
    cli = run([*args, *QUICK, *CPU, "--trainer.max_steps", "1", "--trainer.default_root_dir", str(tmp_path / "run")])
    backbone = Finetune.load_from_checkpoint(tmp_path / "run" / LAST).backbone
    kernel = next(backbone.parameters()).shape[-1]
    assert {(kernel, each.v_threshold, each.soft_reset) for each in named_neurons(backbone).values()} == {expected}
    assert isinstance(optimizer := cli.trainer.optimizers[0], torch.optim.SGD)
    assert (optimizer.defaults["lr"], optimizer.defaults["momentum"]) == (0.1, 0.9)


def test_the_default_network_follows_the_data_from_python_too(tmp_path, monkeypatch):
    model, data = Finetune(), CIFAR10(write_cifar(tmp_path, monkeypatch), frames=1, batch_size=2, num_workers=0)
    with pytest.raises(ConnectionAbortedError):
        toy.trainer(tmp_path / "run", callbacks=[toy.StopAt(0)], num_sanity_val_steps=0).fit(model, data)
    assert (model.backbone.conv1.kernel_size, model.backbone.sn1.v_threshold) == ((3, 3), 1)


def test_the_loss_is_smoothed_cross_entropy_on_the_mixed_labels(tmp_path):
    class Check(Finetune):
        def training_step(self, batch, batch_idx):
            smoothed = 0.9 * batch["labels"] + 0.05
            expected.append(-(smoothed * F.log_softmax(self(batch["views"][0]), dim=1)).sum(1).mean())
            found.append((out := super().training_step(batch, batch_idx))["loss"])
            return out

    expected, found = [], []
    data = ImageFolder(write_images(tmp_path), num_workers=0)
    toy.trainer(tmp_path / "run", enable_checkpointing=False).fit(Check(CIFAR10Net(2)), data)
    assert len(found) == 1
    torch.testing.assert_close(found, expected)


def test_a_test_gives_the_best_epoch_beside_the_last_and_only_on_the_same_images(tmp_path):
    root = write_images(tmp_path / "images", [("train", 3), ("test", 5)])
    data, out = ["--data", "ImageFolder", *QUICK, *CPU, "--data.root"], tmp_path / "run"
    network = ["--model.backbone", "CIFAR10Net", "--model.backbone.width", "2", "--model.backbone.neuron", "IF"]
    network += ["--model.backbone.neuron.self_prediction", "true"]
    prednext("fit", "--model", "Finetune", *network, *data, root, "--trainer.max_epochs", 4, out=out)
    prednext("test", "--ckpt_path", out / LAST, *data, root)
    rows = list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    curve, found = [float(row["test_top1"]) for row in rows if row["test_top1"]], results(out)
    assert (found["videos"], len(curve), found["best_epoch"]) == (10, 4, 1 + curve.index(max(curve)))
    assert (found["top1"], found["best_top1"]) == pytest.approx((curve[-1], max(curve)))
    learned = Checkpoint.read(out / LAST).weights["head.sn.w_p"].sigmoid()
    assert float(rows[-1]["tau_p/head.sn"]) == pytest.approx(float(learned)) != 0.5

    prednext("report", out, "--out", tmp_path / "report", "--umap", "false")
    assert "Top-1, last epoch" in (tmp_path / "report/tables/results_classification.csv").read_text()
    assert len(list((tmp_path / "report/figures").glob("tau_p_*.png"))) == 1

    labelled = predict(out / LAST, root / "test", tmp_path / "labels.csv", accelerator="cpu")
    assert sum(f"/{each.classes[0]}/" in each.path[-9:] for each in labelled) == round(10 * found["top1"])
    embed(out / LAST, root / "test", tmp_path / "images.npz", accelerator="cpu")
    assert search(out / LAST, tmp_path / "images.npz", root / "test/b/3.png")[0].similarity == pytest.approx(1)
    assert energy(out / LAST, root / "test", sample=1)[0].multiply_accumulates == 4 * 32 * 32 * 2 * 27

    prednext("test", "--ckpt_path", out / LAST, *data, root, "--data.frames", 2)
    assert "best_top1" not in results(out)
    (root / "test/a/0.png").unlink()
    prednext("test", "--ckpt_path", out / LAST, *data, root)
    assert "best_top1" not in results(out)
    prednext("test", "--model", "Retrieval", "--model.pretrained", out / LAST, *data, root)
    stored = embed(out / LAST, root, tmp_path / "all.npz", accelerator="cpu")
    features, labels = torch.from_numpy(stored.features), np.array([path.split("/")[-2] for path in stored.paths])
    nearest = retrieve_(features[:9], features[9:], 20)[1][:, 0]
    assert (results(out)["videos"], results(out)["recall@1"]) == (9, np.mean(labels[9:][nearest] == labels[:9]))


def test_a_resume_in_mid_epoch_equals_an_unbroken_run(tmp_path):
    def fit(folder, **options):
        torch.manual_seed(0)
        model = Finetune(CIFAR10Net(2, PLIF(self_prediction=True)))
        data = ImageFolder(tmp_path / "images", batch_size=2, num_workers=0)
        toy.trainer(tmp_path / folder, max_epochs=2, checkpoint_minutes=0, **options).fit(model, data, ckpt_path="last")
        return model

    write_images(tmp_path / "images")
    with pytest.raises(ConnectionAbortedError):
        fit("broken", callbacks=[toy.StopAt(4)])
    resumed, whole = fit("broken"), fit("whole")
    toy.assert_same_state(resumed.state_dict(), whole.state_dict())
    assert resumed.provenance.history == whole.provenance.history
