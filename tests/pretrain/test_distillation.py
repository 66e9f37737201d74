"""A frozen teacher: a timm model, or the ReLU network that the backbone came from."""

import pickle

import pytest
import timm
import torch
from torch import nn

from prednext_lightning import Distil, Distillation, Finetune, SimSiam, load_backbone
from prednext_lightning.backbones import ConvertedResNet, SEWResNet
from prednext_lightning.data.request import Sample
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import RoundingIF
from prednext_lightning.pretrain import Encoding
from prednext_lightning.pretrain.teacher import Teacher
from tests import toy
from tests.relu import relu_weights, scenes

LAST = "checkpoints/last.ckpt"


@pytest.fixture
def random_teachers(monkeypatch):
    create = timm.create_model

    def seeded(name, pretrained, **options):
        torch.manual_seed(0)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", seeded)


def standardised(x):
    return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()


def test_the_loss_is_the_squared_error_of_each_taught_frame(random_teachers):
    loss, clips, features = Distillation("test_resnet", beta=0.5, frames=2), scenes(), torch.randn(4, 16, 5)
    loss.setup(5, 5)
    nn.init.normal_(loss.head[1].weight)
    model = timm.create_model("test_resnet", True, num_classes=0).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    target = standardised(model((clips[[1, 3]].flatten(0, 1) * 0.225 + 0.45 - mean) / std))
    error = (standardised(features[[1, 3]].flatten(0, 1)) @ loss.head[1].weight.T - target).square().mean()
    torch.testing.assert_close(
        loss.on_loss(torch.tensor(2.0), [Encoding(features, features, clips)]), 2 + error / 2, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda loss: Distil(SEWResNet(width=2), loss),
        lambda loss: Finetune(SEWResNet(width=2), auxiliary=loss),
        lambda loss: toy.objective(SimSiam, auxiliary=loss),
    ],
)
def test_it_trains_and_resumes_and_only_training_needs_the_teacher(make, random_teachers, tmp_path, monkeypatch):
    def run(folder, **options):
        torch.manual_seed(0)
        model = make(Distillation("test_resnet"))
        toy.trainer(tmp_path / folder, max_epochs=2, **options).fit(model, toy.ToyData(), ckpt_path="last")
        return model

    whole = run("whole")
    with pytest.raises(ConnectionAbortedError):
        run("broken", callbacks=[toy.StopAt(3)])
    toy.assert_same_state(run("broken").state_dict(), whole.state_dict())
    assert whole.auxiliary[0].head[1].weight.any()
    assert {key.split(".")[2] for key in whole.state_dict() if key.startswith("auxiliary")} == {"head", "standardise"}
    monkeypatch.delattr(timm, "create_model")
    loaded = type(whole).load_from_checkpoint(tmp_path / "whole" / LAST)
    toy.assert_same_state(pickle.loads(pickle.dumps(loaded)).state_dict(), whole.state_dict())


def test_a_binary_network_comes_closer_to_its_own_source(tmp_path):
    torch.save(relu_weights(), path := tmp_path / "resnet.pth")
    model, clips = Distil(ConvertedResNet(width=4, neuron=RoundingIF(1)), pretrained=path), scenes()
    model.calibrate(lambda count: Sample(clips, torch.zeros(0, dtype=torch.int64)))
    (loss,) = model.auxiliary
    loss.on_fit_start([*model.provenance.history, {"model": model.description()}])
    _, targets = load_backbone(path, neuron=nn.ReLU()).features_and_maps(clips)
    pairs = zip(model.encode(clips).maps, targets, strict=True)
    expected = sum((own - target).square().sum() / target.square().sum() for own, target in pairs) / 4
    optimiser, errors = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(20):
        errors.append(loss.on_loss(0, [model.encode(clips)]))
        optimiser.zero_grad()
        errors[-1].backward()
        optimiser.step()
    torch.testing.assert_close(errors[0], expected)
    assert errors[-1] < 0.95 * errors[0]


def test_a_missing_teacher_is_named(tmp_path):
    with pytest.raises(InputError, match="The teacher resnet19 is no timm model"):
        Distillation("timm/resnet19")
    with pytest.raises(InputError, match=r"--model\.auxiliary\.teacher"):
        toy.trainer(tmp_path).fit(Distil(SEWResNet(width=2)), toy.ToyData())


def test_dinov2_takes_frames_of_any_size(random_teachers):
    teacher = Teacher("timm/vit_small_patch14_dinov2.lvd142m")
    assert teacher(torch.zeros(2, 3, 32, 32)).shape == (2, teacher.out_features) == (2, 384)
