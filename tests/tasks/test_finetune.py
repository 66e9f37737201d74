import copy
import json

import pytest
import torch

from prednext_lightning import Finetune, Retrieval
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.loading.order import Visit
from prednext_lightning.errors import InputError
from tests import toy


def finetune(folder, data, **options):
    torch.manual_seed(0)
    model = Finetune(None if "pretrained" in options else SEWResNet(width=2), **options)
    trainer = toy.trainer(folder, max_epochs=2)
    trainer.fit(model, data)
    return model, trainer


@pytest.mark.parametrize("classes", [2, 7])
def test_scores_are_those_of_the_mean_softmax_over_clips(classes, tmp_path):
    data = toy.ToyData(test=range(100, 121), classes=classes)
    model, trainer = finetune(tmp_path, data)
    trainer.test(datamodule=data)
    model.eval()
    ranks = []
    for index in range(21):
        video = data.clips("test")[Visit(index, False)]
        probabilities = sum(model(video["clips"][:, [clip]]).softmax(1)[0] for clip in range(2))
        ranks.append((probabilities > probabilities[video["labels"]]).sum().item())
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["videos"] == 21
    assert results["top1"] == pytest.approx(sum(rank < 1 for rank in ranks) / 21)
    assert results["top5"] == pytest.approx(sum(rank < 5 for rank in ranks) / 21)


def test_a_linear_probe_leaves_the_backbone_bit_identical(tmp_path):
    finetune(tmp_path / "first", toy.ToyData())
    model = Finetune(pretrained=tmp_path / "first/checkpoints/last.ckpt", linear_probe=True, weight_decay=0.1)
    before = copy.deepcopy(model.backbone.state_dict())
    trainer = toy.trainer(tmp_path / "probe", max_epochs=2)
    trainer.fit(model, toy.ToyData(validate=True))
    assert "val_top1" in trainer.callback_metrics
    assert len(trainer.optimizers[0].state) == 2
    toy.assert_same_state(model.backbone.state_dict(), before)


def test_a_fine_tuned_checkpoint_gets_a_new_head_for_the_new_classes(tmp_path):
    first, _ = finetune(tmp_path / "first", toy.ToyData())
    second, _ = finetune(
        tmp_path / "second", toy.ToyData(classes=3), pretrained=tmp_path / "first/checkpoints/last.ckpt"
    )
    assert (first.head.out_features, second.head.out_features) == (2, 3)
    assert second.classes == ["class 0", "class 1", "class 2"]


@pytest.mark.parametrize("model", ["Finetune", "Retrieval"])
def test_videos_that_an_ancestor_trained_on_are_refused_unless_allowed(model, tmp_path):
    toy.trainer(tmp_path / "pretrain").fit(toy.objective(), toy.ToyData(train=range(8)))
    other_split = toy.ToyData(train=range(10, 18), test=range(5, 10))
    finetune(tmp_path, other_split, pretrained=tmp_path / "pretrain/checkpoints/last.ckpt")
    path = tmp_path / "checkpoints/last.ckpt"

    def test(**options):
        scored = (
            Retrieval(pretrained=path, **options)
            if model == "Retrieval"
            else Finetune.load_from_checkpoint(path, **options)
        )
        toy.trainer(tmp_path).test(scored, datamodule=other_split)

    with pytest.raises(InputError, match="3 of the 5 test videos"):
        test()
    assert not (tmp_path / "results.json").exists()
    test(allow_seen_videos=True)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["seen_videos"] == 3
    assert results["model"]["init_args"]["allow_seen_videos"]


def test_queries_that_are_in_the_gallery_are_refused(tmp_path):
    with pytest.raises(InputError, match="2 of the 5 test videos"):
        toy.trainer(tmp_path).test(Retrieval(SEWResNet(width=2)), datamodule=toy.ToyData(test=range(6, 11)))


def test_a_model_with_no_head_cannot_be_scored(tmp_path):
    with pytest.raises(InputError, match="no head"):
        toy.trainer(tmp_path).test(Finetune(SEWResNet(width=2)), datamodule=toy.ToyData())


def test_each_layer_learns_at_a_share_of_the_next_ones_rate(tmp_path):
    model, rates = Finetune(SEWResNet(width=2), lr=1.0, layer_decay=0.5, backbone_lr_share=0.25), {}
    trainer = toy.trainer(tmp_path, max_steps=1)
    groups = lambda: trainer.optimizers[0].param_groups  # noqa: E731
    trainer.callbacks.append(toy.At(0, lambda _: rates.update({p: g["lr"] for g in groups() for p in g["params"]})))
    trainer.fit(model, toy.ToyData())
    names = (
        "head.bias",
        "backbone.layer4.1.bn2.bias",
        "backbone.layer4.0.conv1.weight",
        "backbone.bn1.weight",
        "backbone.conv1.weight",
    )
    assert [rates[model.get_parameter(name)] for name in names] == [1, 2**-3, 2**-4, 2**-11, 2**-11]
    assert len(rates) == len(list(model.parameters()))
