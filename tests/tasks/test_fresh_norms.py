"""BatchNorm's running statistics fit the network after the shortest training."""

import pytest
import torch
from torch import nn

from prednext_lightning import Finetune, MoCo
from prednext_lightning.specs import Recorded
from tests import toy


class Quiet(Recorded):
    """Its BatchNorm sees a variance far below the initial 1."""

    out_features = 3

    def __init__(self):
        super().__init__()
        self.gain, self.norm, self.seen = nn.Parameter(torch.tensor(0.01)), nn.BatchNorm2d(3), []

    def forward(self, clips):
        x = self.gain * clips.flatten(0, 1)
        self.seen.append(torch.stack(torch.var_mean(x.detach(), (0, 2, 3))))
        return self.norm(x).mean((2, 3)).unflatten(0, clips.shape[:2])

    def running(self):
        return torch.stack([self.norm.running_var, self.norm.running_mean])


def fit(model, folder, steps):
    toy.trainer(
        folder, max_epochs=-1, max_steps=steps, precision="64-true", logger=False, enable_checkpointing=False
    ).fit(model, toy.ToyData(range(100)))
    return model.backbone


@pytest.mark.parametrize("steps", [1, 3, 23])
def test_later_batches_weigh_more_until_the_momentum_takes_over(steps, tmp_path):
    backbone = fit(Finetune(Quiet()), tmp_path, steps)
    expected = sum(n * each for n, each in enumerate(backbone.seen[:19], 1)) / sum(range(min(steps, 19) + 1))
    for each in backbone.seen[19:]:
        expected = expected.lerp(each, 0.1)
    torch.testing.assert_close(backbone.running(), expected, rtol=1e-9, atol=0)


def test_two_views_and_a_momentum_target_forget_the_initial_values_at_once(tmp_path):
    fit(model := toy.objective(MoCo, backbone=Quiet()), tmp_path, 1)
    for backbone in (model.backbone, model.target[0]):
        first, second = backbone.seen
        torch.testing.assert_close(backbone.running(), (0.9 * first + second) / 1.9, rtol=1e-9, atol=0)


def test_pretrained_statistics_keep_their_momentum_even_with_no_count(tmp_path):
    (backbone := Quiet()).norm.running_var.fill_(2)
    before = backbone.running().double()
    fit(Finetune(backbone), tmp_path, 1)
    torch.testing.assert_close(backbone.running(), before.lerp(backbone.seen[0], 0.1))
