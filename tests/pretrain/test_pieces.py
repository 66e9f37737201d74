"""Gradient caching, and views that run side by side, against one plain pass after another."""

from unittest import mock

import pytest
import torch

from prednext_lightning import MoCo, SimCLR
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.errors import TrainingError
from prednext_lightning.pretrain import pieces
from tests import toy
from tests.neurons.support import Leaky


def step(model, videos=5):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: saved.append(each.numel()) or each, lambda each: each):
        loss = model.double().losses(toy.batch(videos))[0]["loss"]
    loss.backward()
    grads = {name: each.grad for name, each in model.named_parameters() if each.requires_grad}
    return {"loss": loss} | grads | dict(model.named_buffers()), sum(saved)


@pytest.mark.parametrize("kind", toy.OBJECTIVES)
def test_views_side_by_side_equal_one_after_the_other(kind):
    joined, apart = (toy.objective(kind, prednext=True) for _ in range(2))
    for part in apart.modules():
        part.register_forward_pre_hook(lambda *_: None)
    with mock.patch.object(joined, "features", wraps=joined.features) as passes:
        toy.assert_same_state(step(joined)[0], step(apart)[0], atol=1e-8)
    assert passes.call_count == 2


@pytest.mark.parametrize(("kind", "neuron"), [(SimCLR, None), (MoCo, None), (SimCLR, Leaky())])
def test_pieces_give_the_gradient_of_the_whole_batch_and_keep_less(monkeypatch, kind, neuron):
    def model():
        torch.manual_seed(0)
        return toy.objective(kind, prednext=True, piece_size=3, backbone=SEWResNet(width=2, neuron=neuron))

    cached, kept = step(model())
    monkeypatch.setattr(pieces, "checkpoint", lambda call, clips, **options: call(clips))
    plain, all_kept = step(model())
    toy.assert_same_state(cached, plain, atol=1e-10)
    assert cached["backbone.bn1.num_batches_tracked"] == 4 and cached["projector.layers.1.num_batches_tracked"] == 2
    assert kept < all_kept / 2


def test_with_frozen_statistics_pieces_change_nothing():
    whole, cut = (toy.objective(piece_size=size) for size in (None, 2))
    for model in whole, cut:
        model.backbone.eval()
    toy.assert_same_state(step(cut)[0], step(whole)[0], atol=1e-9)


def test_running_out_of_memory_names_the_options(tmp_path):
    full = toy.At(0, mock.Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(TrainingError, match=r"recompute true.*piece_size 32"):
        toy.trainer(tmp_path, callbacks=[full]).fit(toy.objective(), toy.ToyData())
