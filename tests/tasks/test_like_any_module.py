"""A model is whole before training starts, and never undoes what its user did."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.tuner import Tuner
from spikingjelly.activation_based.neuron import LIFNode

from prednext_lightning import CIFAR10, AuxiliaryLoss, Finetune, MoCo, PredNext, SimCLR, VideoFolder, load_backbone
from prednext_lightning.backbones import CIFAR10NetSeq, SEWResNet
from prednext_lightning.commands.export import export
from prednext_lightning.commands.run import run
from prednext_lightning.data import DataDescription
from prednext_lightning.data.synthetic import write_shapes
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.neurons import IF, LIF, named_neurons
from tests import toy
from tests.commands.shell import CPU, LAST, QUICK
from tests.images import write_cifar

CLIPS = toy.batch(dtype=torch.float32)["views"][0]


def finetune(**options):
    torch.manual_seed(0)
    return Finetune(**{"backbone": SEWResNet(width=2), "lr": 0.01, **options})


def plain_trainer(folder, **options):
    return pl.Trainer(default_root_dir=folder, logger=False, enable_checkpointing=False, **toy.QUIET, **options)


def weights(module):
    return {name: each.detach().clone() for name, each in module.named_parameters()}


def moved(module, before):
    return {name for name, each in module.named_parameters() if not torch.equal(each, before[name])}


class History(pl.Callback):
    """The weights at the start of each epoch, or after each step."""

    def __init__(self):
        self.epochs, self.steps = [], []

    def on_train_epoch_start(self, trainer, model):
        self.epochs.append(weights(model))

    def on_train_batch_end(self, trainer, model, *args):
        self.steps.append(weights(model))


def test_layers_that_the_user_froze_stay_as_they_are(tmp_path):
    model = finetune()
    model.backbone.layer1.requires_grad_(False)
    before = weights(model.backbone)
    toy.trainer(tmp_path).fit(model, toy.ToyData())
    assert moved(model.backbone, before) == {name for name in before if not name.startswith("layer1.")}


def test_backbone_finetuning_freezes_and_then_thaws_at_its_own_rate(tmp_path):
    model, history = finetune(), History()
    thaw = callbacks.BackboneFinetuning(2, backbone_initial_lr=1e-4, lambda_func=lambda epoch: 1.0)
    trainer = toy.trainer(tmp_path, max_epochs=3, callbacks=[thaw, history])
    trainer.fit(model, toy.ToyData())
    first, _, third = (each["backbone.conv1.weight"] for each in history.epochs)
    assert torch.equal(first, third) and not torch.equal(third, model.backbone.conv1.weight)
    assert trainer.optimizers[0].param_groups[-1]["lr"] == 1e-4


def test_a_probe_hands_the_users_backbone_back_as_it_got_it(tmp_path):
    model = finetune(linear_probe=True)
    model.backbone.conv1.requires_grad_(False)
    toy.trainer(tmp_path).fit(model, toy.ToyData())
    assert [name for name, each in model.backbone.named_parameters() if not each.requires_grad] == ["conv1.weight"]
    assert model.backbone.bn1.training


def test_a_head_of_the_users_own_is_trained(tmp_path):
    model = finetune()
    model.head = head = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(16, 2))
    before = weights(head)
    toy.trainer(tmp_path).fit(model, toy.ToyData())
    assert model.head is head and moved(head, before) == set(before)


@pytest.mark.filterwarnings("ignore:SWA is currently only supported every epoch")
def test_stochastic_weight_averaging_covers_the_head(tmp_path):
    model, history = finetune(), History()
    averaging = callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=2, annealing_epochs=1)
    toy.trainer(tmp_path, max_epochs=4, callbacks=[history, averaging]).fit(model, toy.ToyData())
    for name in ("head.weight", "backbone.conv1.weight"):
        expected = torch.stack([each[name] for each in history.epochs[1:4]]).mean(0)
        torch.testing.assert_close(Checkpoint.read(tmp_path / LAST).weights[name], expected)


def test_a_moving_average_is_what_is_saved_and_it_resumes(tmp_path):
    def fit(folder, *more):
        averaging = callbacks.EMAWeightAveraging(decay=0.5)
        trainer = toy.trainer(tmp_path / folder, max_epochs=2, checkpoint_minutes=0, callbacks=[averaging, *more])
        trainer.fit(finetune(), toy.ToyData(validate=True), ckpt_path="last")
        return Finetune.load_from_checkpoint(tmp_path / folder / LAST)

    whole = fit("whole", history := History())
    expected = sum(share * each["head.weight"] for share, each in zip((1, 1, 2, 4), history.steps, strict=True)) / 8
    torch.testing.assert_close(whole.head.weight, expected)
    with pytest.raises(ConnectionAbortedError):
        fit("broken", toy.StopAt(3))
    toy.assert_same_state(fit("broken").state_dict(), whole.state_dict())


NOTEBOOK = """
import sys, pytest, torch, lightning.pytorch as pl
from pathlib import Path
from prednext_lightning import CIFAR10, Finetune
from prednext_lightning.backbones import SEWResNet
from tests import toy, images

folder = Path(sys.argv[1])
images.write_cifar(folder, pytest.MonkeyPatch())
for make in toy.Trainer, pl.Trainer:
    model, data = Finetune(SEWResNet(width=2)), CIFAR10(folder, frames=1, batch_size=6, num_workers=0)
    root = folder / make.__module__
    trainer = make(default_root_dir=root, strategy="ddp_notebook", devices=2, max_epochs=1, logger=False, **toy.QUIET)
    trainer.fit(model, data)
    saved = Finetune.load_from_checkpoint(next(root.rglob("*.ckpt")))
    toy.assert_same_state(model.state_dict(), saved.state_dict())
    assert (model.classes, model.backbone.stem) == (images.CIFAR_CLASSES, "cifar")
    assert model.provenance.history == saved.provenance.history and len(model.provenance.trained_on) == 6
    print("whole")
"""


def test_forked_ranks_hand_back_the_head_and_the_record_of_training(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK, tmp_path], cwd=Path(__file__).parents[2])
    assert printed.count(b"whole") == 2


def test_python_and_the_command_line_train_the_same_network_on_cifar(tmp_path, monkeypatch):
    root = write_cifar(tmp_path, monkeypatch)
    options = ["--model", "Finetune", "--model.backbone", "SEWResNet", "--model.backbone.width", "2", *QUICK, *CPU]
    options += ["--data", "CIFAR10", "--data.root", str(root), "--trainer.max_epochs", "1"]
    typed = run(["fit", *options, "--trainer.default_root_dir", str(tmp_path / "typed")]).model
    pl.seed_everything(0)
    toy.trainer(tmp_path / "called").fit(
        called := Finetune(SEWResNet(width=2)), CIFAR10(root, batch_size=6, num_workers=0)
    )
    assert called.description() == typed.description()
    assert (called.backbone.conv1.kernel_size, called.backbone.sn1.v_threshold) == ((3, 3), 1)
    toy.assert_same_state(called.state_dict(), typed.state_dict())
    assert Finetune(SEWResNet(width=2), tmp_path / "typed" / LAST).backbone.stem == "cifar"


def test_the_stem_follows_the_data_without_undoing_the_users_changes():
    frozen, loaded, cifar = finetune(), finetune(), DataDescription(["a", "b"], recipe=CIFAR10.recipe)
    frozen.backbone.conv1.requires_grad_(False)
    torch.nn.init.ones_(frozen.backbone.layer1[0].conv1.weight)
    torch.nn.init.ones_(loaded.backbone.conv1.weight)
    for model in frozen, loaded:
        model.prepare_for(cifar)
    assert (frozen.backbone.stem, frozen.backbone.conv1.weight.requires_grad) == ("cifar", False)
    assert (frozen.backbone.layer1[0].conv1.weight == 1).all()
    assert loaded.backbone.stem == "standard" and (loaded.backbone.conv1.weight == 1).all()


@pytest.mark.parametrize("make", [lambda: finetune(lr=None), toy.objective], ids=["Finetune", "SimCLR"])
@pytest.mark.parametrize("make_trainer", [toy.trainer, plain_trainer])
def test_the_tuner_finds_a_rate_and_a_batch_size_that_training_then_takes(make, make_trainer, tmp_path):
    model, data, trainer = make(), toy.ToyData(range(64)), make_trainer(tmp_path, max_epochs=1)
    rate = Tuner(trainer).lr_find(model, data, num_training=16, early_stop_threshold=None).suggestion()
    assert Tuner(trainer).scale_batch_size(model, data, steps_per_trial=1, max_trials=3) == data.batch_size == 8
    fresh, rates = make(), []
    fresh.lr = rate
    trainer.callbacks.append(toy.At(0, lambda _: rates.append(trainer.optimizers[0].param_groups[0]["lr"])))
    trainer.fit(model, data)
    (training,) = model.provenance.history
    assert rates == [rate] == [model.lr] == [training["optimiser"]["lr"]] == [training["model"]["init_args"]["lr"]]
    assert (training["steps"], training["data"]["batch_size"]) == (8, 8)
    make_trainer(tmp_path / "fresh", max_epochs=1).fit(fresh, toy.ToyData(range(64), batch_size=8))
    toy.assert_same_state(model.state_dict(), fresh.state_dict())


def test_the_rate_that_a_callback_finds_is_scheduled_and_recorded(tmp_path):
    model, finder = finetune(), callbacks.LearningRateFinder(num_training_steps=16, early_stop_threshold=None)
    trainer, rates = toy.trainer(tmp_path, callbacks=[finder]), []
    trainer.callbacks.append(toy.At(8, lambda _: rates.append(trainer.optimizers[0].param_groups[0]["lr"])))
    trainer.fit(model, toy.ToyData(range(64)))
    assert rates == [pytest.approx(model.lr / 2)] and model.lr == finder.optimal_lr.suggestion()
    assert Checkpoint.read(tmp_path / LAST).provenance.history[-1]["optimiser"]["lr"] == model.lr


def compiled(module):
    return torch.compile(module, backend=lambda graph, inputs: compiled.graphs.append(graph) or graph.forward)


@pytest.mark.parametrize("part", ["backbone", "block", "model"])
def test_whatever_is_compiled_trains_resumes_and_is_saved_under_plain_keys(part, tmp_path, monkeypatch):
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")
    compiled.graphs = []
    if part != "model":  # A compiled part takes the views in turn. The plain twin must too, to round alike.
        monkeypatch.setattr("prednext_lightning.neurons.joining._OURS", set())

    def make(compiles):
        torch.manual_seed(0)
        backbone = SEWResNet(width=2)
        if compiles and part == "block":
            backbone.layer4[1] = compiled(backbone.layer4[1])
        model = toy.objective(MoCo, backbone=compiled(backbone) if compiles and part == "backbone" else backbone)
        return compiled(model) if compiles and part == "model" else model

    with torch.compiler.set_stance("default" if part == "block" else "force_eager"):  # Tracing all is slow.
        for folder, epochs in ("compiled", 1), ("compiled", 2), ("plain", 1), ("plain", 2):
            toy.trainer(tmp_path / folder, max_epochs=epochs).fit(
                make(folder == "compiled"), toy.ToyData(), ckpt_path="last"
            )
    assert bool(compiled.graphs) == (part == "block")
    ours, expected = (Checkpoint.read(tmp_path / name / LAST) for name in ("compiled", "plain"))
    toy.assert_same_state(ours.weights, expected.weights)
    assert (ours.model, ours.backbone) == (expected.model, expected.backbone)


def test_weights_pass_between_compiled_and_plain_networks(tmp_path):
    source = torch.compile(SEWResNet(width=2))
    torch.save(source.state_dict(), path := tmp_path / "compiled.pth")
    for backbone in load_backbone(path), Finetune(torch.compile(SEWResNet(width=2)), path).backbone:
        assert torch.equal(backbone.conv1.weight, source.conv1.weight)


def test_after_a_fit_the_model_and_the_data_can_be_pickled(tmp_path):
    write_shapes(tmp_path, train=1, test=1)
    for model in finetune(), toy.objective(MoCo, prednext=True):
        data = VideoFolder(tmp_path, frames=2, size=16, num_workers=0)
        toy.trainer(tmp_path / type(model).__name__, monitors=True).fit(model, data)
        same_model, same_data = pickle.loads(pickle.dumps((model, data)))
        toy.assert_same_state(same_model.state_dict(), model.state_dict())
        assert (same_model.provenance.history, same_data.classes) == (model.provenance.history, data.classes)


@pytest.mark.parametrize("when", ["template", "template afterwards", "one layer", "node"])
def test_a_setting_changed_after_construction_is_in_the_checkpoint_and_the_export(when, tmp_path):
    template = LIFNode(v_threshold=0.5) if when == "node" else LIF()
    if when == "template":
        template.v_threshold = 0.3
    backbone = SEWResNet(width=2, neuron=template)
    changed = template if when == "template afterwards" else backbone.layer1[0].sn1
    changed.v_threshold, changed.tau = 0.3, 1.5
    toy.trainer(tmp_path).fit(finetune(backbone=backbone), toy.ToyData())
    export(tmp_path / LAST, tmp_path / "backbone.safetensors")
    for loaded in (
        Finetune.load_from_checkpoint(tmp_path / LAST).backbone,
        load_backbone(tmp_path / "backbone.safetensors"),
    ):
        settings = [[(sn.v_threshold, sn.tau) for sn in named_neurons(each).values()] for each in (loaded, backbone)]
        assert settings[0] == settings[1]
        assert torch.equal(loaded.train()(CLIPS), copy.deepcopy(backbone)(CLIPS))
    assert (
        Finetune(SEWResNet(width=2, neuron=LIF(v_threshold=0.9)), tmp_path / LAST).backbone.layer1[0].sn1.v_threshold
        == 0.9
    )


def test_a_changed_template_keeps_the_change_under_a_networks_defaults():
    template = LIF()
    template.v_threshold = 0.3
    assert {(sn.v_threshold, sn.soft_reset) for sn in named_neurons(CIFAR10NetSeq(2, template)).values()} == {
        (0.3, True)
    }


def test_a_changed_objective_is_recorded_and_a_replaced_layer_is_refused(tmp_path):
    model = toy.objective(prednext=True)
    model.temperature, model.auxiliary[0].alpha = 0.1, 0.2
    toy.trainer(tmp_path).fit(model, toy.ToyData())
    loaded = SimCLR.load_from_checkpoint(tmp_path / LAST)
    assert (loaded.temperature, loaded.auxiliary[0].alpha) == (0.1, 0.2)
    model.backbone.sn1 = IF()
    with pytest.raises(InputError, match="sn1 was replaced"):
        toy.trainer(tmp_path / "again").fit(model, toy.ToyData())


def test_fusion_follows_a_neurons_methods_and_not_its_module():
    own = type("Own", (LIF,), {"__module__": LIF.__module__, "charge": lambda self, x, state, k: 0 * x})
    renamed = type("Renamed", (LIF,), {})
    assert not own()(torch.full((2, 3), 9.0)).any()
    assert (own().why_unfused(CLIPS.device), renamed().why_unfused(CLIPS.device)) == ("Own has a rule of its own", None)


class Brightness(AuxiliaryLoss):
    def setup(self, feature_dim, projection_dim):
        self.head = torch.nn.Linear(feature_dim, 1)

    def on_loss(self, loss, views, next_views=()):
        error = sum((self.head(view.features)[..., 0] - view.clips.mean((2, 3, 4))).square().mean() for view in views)
        self.terms = {"brightness": error.detach()}
        return loss + error


@pytest.mark.parametrize("make", [finetune, toy.objective])
def test_an_auxiliary_loss_sees_the_clips_and_trains_in_finetune_too(make, tmp_path):
    model = make(auxiliary=[Brightness(), PredNext(hidden_dim=4)])
    before, trainer = weights(model.auxiliary), toy.trainer(tmp_path)
    trainer.fit(model, toy.ToyData())
    logged = {name: value.item() for name, value in trainer.callback_metrics.items()}
    own, predicted = logged["objective_loss"] + logged["brightness"], logged["step_loss"] + logged["clip_loss"]
    assert logged["loss"] == pytest.approx(own / 2 + predicted / 4, rel=1e-5)
    assert moved(model.auxiliary, before) == set(before)
    toy.assert_same_state(type(model).load_from_checkpoint(tmp_path / LAST).state_dict(), model.state_dict())
