import copy
import math

import lightning.pytorch as pl
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision

from prednext_lightning import BYOL, MoCo
from prednext_lightning.data import DataDescription
from prednext_lightning.errors import InputError
from prednext_lightning.tasks.optimisation import warmup_cosine
from tests import toy


def test_the_queue_holds_the_newest_keys():
    model, fed = toy.objective(MoCo), torch.empty(0, 6)
    for count in (4, 4, 4, 3, 12):
        keys = torch.nn.functional.normalize(torch.randn(count, 6))
        model.enqueue(keys)
        fed = torch.cat([fed, keys])
        assert len(model.queue) == 10
        torch.testing.assert_close(model.queue[-len(fed) :], fed[-10:])


def test_moco_gives_the_same_loss_with_the_views_swapped():
    model, views = toy.objective(MoCo).double(), toy.batch()["views"]
    swapped = copy.deepcopy(model).losses({"views": views[::-1]})[0]["loss"]
    torch.testing.assert_close(model.losses({"views": views})[0]["loss"], swapped)


def test_momentum_and_schedule_count_optimiser_steps(tmp_path):
    model = toy.objective(BYOL, momentum=0.9)
    expected = model.backbone.conv1.weight.detach().clone()
    rates = []

    class Follow(pl.Callback):
        def on_before_optimizer_step(self, trainer, module, optimizer):
            rates.append(optimizer.param_groups[0]["lr"])

        def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
            if batch_idx in (3, 7, 9):
                expected.mul_(0.9).add_(0.1 * module.backbone.conv1.weight.detach())

    trainer = toy.trainer(tmp_path, max_epochs=2, accumulate_grad_batches=4, callbacks=[Follow()])
    trainer.fit(model, toy.ToyData(range(20), batch_size=2))
    assert trainer.lr_scheduler_configs[0].scheduler.last_epoch == 6
    assert rates == pytest.approx([1e-3 * (1 + math.cos(math.pi * step / 6)) for step in range(6)])
    torch.testing.assert_close(model.target[0].conv1.weight, expected)


def test_warm_up_takes_a_tenth_of_the_steps():
    assert [warmup_cosine(step, 100, 0.1) for step in (0, 4, 9, 10, 55, 100)] == pytest.approx([0.1, 0.5, 1, 1, 0.5, 0])


def test_a_step_that_the_scaler_skips_leaves_all_finite(tmp_path):
    model = toy.objective(MoCo, prednext=True)
    before = model.backbone.conv1.weight.detach().clone()
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
    plugin = MixedPrecision("16-mixed", "cpu", scaler)
    pl.Trainer(max_steps=1, plugins=[plugin], logger=False, enable_checkpointing=False, **toy.QUIET).fit(
        model, toy.ToyData()
    )
    assert scaler.get_scale() < 2.0**40
    assert torch.equal(model.backbone.conv1.weight, before)
    assert all(value.isfinite().all() for value in model.state_dict().values())


@pytest.mark.parametrize("cls", toy.OBJECTIVES)
def test_bf16_trains_with_float32_losses(cls, tmp_path):
    model = toy.objective(cls, prednext=True)
    before = model.backbone.conv1.weight.detach().clone()
    with torch.autocast("cpu", torch.bfloat16):
        assert {loss.dtype for loss in model.losses(toy.batch(dtype=torch.float32))[0].values()} == {torch.float32}
    toy.trainer(tmp_path, precision="bf16-mixed").fit(model, toy.ToyData())
    assert not torch.equal(model.backbone.conv1.weight, before)
    assert {value.dtype for value in model.state_dict().values()} == {torch.float32, torch.int64}


@pytest.mark.parametrize(("videos", "steps"), [(9, 2), (3, 1)])
def test_a_last_batch_of_one_and_fewer_videos_than_a_batch_both_train(videos, steps, tmp_path):
    trainer = toy.trainer(tmp_path)
    trainer.fit(toy.objective(), toy.ToyData(range(videos)))
    assert trainer.global_step == steps


def test_one_video_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs 2 samples"):
        toy.trainer(tmp_path).fit(toy.objective(), toy.ToyData(range(1)))


def test_the_epochs_default_to_the_data_sets_recipe(tmp_path):
    trainer = toy.trainer(tmp_path, max_epochs=None)
    trainer.fit(toy.objective(), toy.ToyData())
    assert trainer.current_epoch == toy.ToyData().recipe.pretrain_epochs == 3


def test_gradients_are_clipped_under_mixed_precision(tmp_path):
    model = toy.objective()
    options = {"precision": "bf16-mixed", "gradient_clip_val": 1e-3, "gradient_clip_algorithm": "value"}
    toy.trainer(tmp_path, max_steps=1, **options).fit(model, toy.ToyData())
    assert model.backbone.conv1.weight.grad.abs().max() == pytest.approx(1e-3)


def test_mocos_negatives_are_no_more_than_the_training_videos():
    model, fewer, batch = toy.objective(MoCo).double(), toy.objective(MoCo, queue_size=6).double(), toy.batch()
    fewer.queue = model.queue[-6:].clone()
    model.prepare_for(DataDescription([], videos=6))
    assert model.losses(batch)[0]["loss"] == fewer.losses(batch)[0]["loss"]
