import copy
import shutil

import lightning.pytorch as pl
import pytest
import torch
from torch import nn

from prednext_lightning import Finetune, Retrieval, SimCLR, load_backbone, specs
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import FORMAT_VERSION
from prednext_lightning.neurons import IF, PLIF
from tests import toy


def fit(model, folder, data=None, **options):
    toy.trainer(folder, **options).fit(model, data or toy.ToyData())
    return folder / "checkpoints/last.ckpt"


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return fit(toy.objective(), tmp_path_factory.mktemp("pretrained"))


@pytest.mark.parametrize("cls", toy.OBJECTIVES)
def test_every_objective_reloads_and_hands_on_its_backbone_exactly(cls, tmp_path):
    model = toy.objective(cls, prednext=True, backbone=SEWResNet(width=2, neuron=IF(v_threshold=0.7)))
    path = fit(model, tmp_path)
    assert torch.load(path, weights_only=True)["prednext"]["format_version"] == FORMAT_VERSION
    toy.assert_same_state(cls.load_from_checkpoint(path).state_dict(), model.state_dict())
    clips = toy.batch(dtype=torch.float32)["views"][0]
    expected = copy.deepcopy(model.backbone)(clips)
    for backbone in (load_backbone(path), Finetune(pretrained=path).backbone, Retrieval(pretrained=path).backbone):
        toy.assert_same_state(backbone.state_dict(), model.backbone.state_dict())
        assert torch.equal(backbone.train()(clips), expected)


@pytest.mark.parametrize(
    ("backbone", "key"), [(SEWResNet(width=2, neuron=PLIF()), "missing: sn1"), (SEWResNet(width=3), "conv1.weight")]
)
def test_weights_that_do_not_fit_are_refused_by_name(backbone, key, pretrained):
    with pytest.raises(InputError, match=key):
        Finetune(backbone, pretrained)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, good: torch.save({"fc.weight": torch.ones(1)}, path), "fc.weight"),
        (lambda path, good: torch.save(nn.Linear(1, 1), path), "not a checkpoint"),
        (lambda path, good: path.write_text("hello"), "not a checkpoint"),
        (lambda path, good: path.write_bytes(b""), "not a checkpoint"),
        (lambda path, good: path.write_bytes(good.read_bytes()[:5000]), "damaged"),
        (lambda path, good: torch.save({"prednext": {"format_version": 99, "release": "9"}}, path), "upgrade"),
    ],
)
def test_an_unrelated_file_is_refused(write, message, pretrained, tmp_path):
    write(tmp_path / "x.ckpt", pretrained)
    with pytest.raises(InputError, match=message):
        Finetune(pretrained=tmp_path / "x.ckpt")


def test_a_missing_pretrained_file_never_means_random_weights(tmp_path):
    with pytest.raises(InputError, match="no file at"):
        fit(Finetune(pretrained=tmp_path / "typo.ckpt"), tmp_path)
    with pytest.raises(InputError, match="no file at"):
        Retrieval(pretrained=tmp_path / "typo.ckpt").features(torch.ones(1, 1, 3, 8, 8))


def test_a_fine_tuned_checkpoint_needs_no_pretrained_file(pretrained, tmp_path):
    source = shutil.copy(pretrained, tmp_path / "pretrained.ckpt")
    path = fit(Finetune(pretrained=source), tmp_path / "run")
    source.unlink()
    loaded = Finetune.load_from_checkpoint(path)
    toy.trainer(tmp_path / "test").test(loaded, datamodule=toy.ToyData())
    assert loaded.results["videos"] == 5
    plain = pl.Trainer(max_epochs=2, logger=False, enable_checkpointing=False, **toy.QUIET)
    for trainer in (plain, toy.trainer(tmp_path / "run", max_epochs=2)):
        trainer.fit(Finetune(pretrained=source), toy.ToyData(), ckpt_path=path)
        assert trainer.global_step == 4


def test_lightnings_own_trainer_tests_on_the_checkpoints_clips(tmp_path):
    path = fit(Finetune(SEWResNet(width=2)), tmp_path)
    contents = torch.load(path)
    contents["prednext"]["clip"]["stride"] = 7
    torch.save(contents, path)
    data = toy.ToyData()
    pl.Trainer(logger=False, **toy.QUIET).test(Finetune(), datamodule=data, ckpt_path=path)
    assert data.clip["stride"] == 7


def test_another_models_checkpoint_is_refused_with_the_cure(pretrained, tmp_path):
    with pytest.raises(InputError, match=r"holds a SimCLR.*--model\.pretrained"):
        toy.trainer(tmp_path).test(Finetune(), datamodule=toy.ToyData(), ckpt_path=pretrained)
    with pytest.raises(InputError, match="holds a SimCLR"):
        Finetune.load_from_checkpoint(pretrained)
    assert isinstance(SimCLR.load_from_checkpoint(pretrained), SimCLR)


class Forgetful(nn.Module):
    def __init__(self, scale=1.0):
        super().__init__()
        self.factor = scale


def test_a_module_that_cannot_be_rebuilt_fails_before_training(tmp_path):
    with pytest.raises(InputError, match=r"Forgetful.*scale"):
        fit(toy.objective(backbone=SEWResNet(width=2, neuron=Forgetful(2.0))), tmp_path)


def test_a_description_can_call_nothing_but_modules():
    spec = {"class_path": "torch.nn.Identity", "init_args": {"x": [{"class_path": "pathlib.Path"}]}}
    for use in (specs.build, specs.check):
        with pytest.raises(InputError, match=r"pathlib\.Path is not a torch"):
            use(spec)
