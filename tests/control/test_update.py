"""TD3's updates against naive ones, written from the papers with nothing of the package but its starting weights."""

import copy

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

from prednext_lightning.control.episodes import Stream, generator
from prednext_lightning.neurons import PLIF
from tests import toy
from tests.control.support import HIGH, LOW, small_td3

low, high = torch.tensor(LOW).double(), torch.tensor(HIGH).double()
limit = (high - low) / 2


def with_slope(value, x, slope):
    return value + slope * (x - x.detach())


def spiking_actor(w, observations):
    fields = torch.exp(-((observations.tanh()[..., None] - w["encoder.mean"]) ** 2) / (2 * w["encoder.std"] ** 2))
    u, v, p, rates = 0, [0] * 3, [0] * 3, 0
    for _ in range(5):
        u = u + fields.flatten(1)
        s = with_slope((u > 0.999).double(), u, 1)
        u = u - 0.999 * s
        for n in range(3):
            x = s @ w[f"linear.{n}.weight"].T + w[f"linear.{n}.bias"]
            leak, rate = w[f"sn.{n}.w"].sigmoid(), w[f"sn.{n}.w_p"].sigmoid()
            h = (1 - leak) * v[n] + x + p[n]
            s = with_slope((h >= 0.5).double(), h, (h - 0.5).abs() < 0.5)
            v[n], p[n] = h * (1 - s), (1 - rate) * p[n] + rate * (x - s * leak)
        rates = rates + s / 5
    outputs = [rates[:, 10 * a : 10 * a + 10] @ w["readout_weight"][a] + w["readout_bias"][a] for a in range(2)]
    return low + limit * (1 + torch.stack(outputs, dim=1).tanh())


def mlp(w, x):
    layers = list(w.values())
    for n in range(0, len(layers), 2):
        x = (x.relu() if n else x) @ layers[n].T + layers[n + 1]
    return x


def relu_actor(w, observations):
    return low + limit * (1 + mlp(w, observations).tanh())


class NaiveTD3:
    def __init__(self, model):
        def weights(network):
            return {name: each.detach().double().clone().requires_grad_() for name, each in network.named_parameters()}

        self.proxy = model.framework == "proxy"
        self.policy = relu_actor if model.framework == "ann" else spiking_actor
        self.actor, self.critics = weights(model.actor), [weights(each) for each in model.critics]
        self.target_actor = weights(model.target_actor if self.proxy else model.actor)
        self.target_critics = copy.deepcopy(self.critics)
        self.adam = {
            "actor": torch.optim.Adam(self.actor.values(), 3e-4),
            "critics": torch.optim.Adam([each for critic in self.critics for each in critic.values()], 3e-4),
            "target_actor": torch.optim.Adam(self.target_actor.values(), 3e-3),
        }
        self.gradients = {}

    def descend(self, name, loss):
        parameters = self.adam[name].param_groups[0]["params"]
        self.gradients[name] = list(torch.autograd.grad(loss, parameters))
        for each, gradient in zip(parameters, self.gradients[name], strict=True):
            each.grad = gradient
        self.adam[name].step()

    def update(self, rows, rng, number):
        def sample():
            return rows[rng.integers(len(rows), size=16)].double().split([3, 2, 1, 3, 1], dim=1)

        if self.proxy:
            s = sample()[0]
            error = relu_actor(self.target_actor, s) - self.policy(self.actor, s).detach()
            self.descend("target_actor", (error**2).mean())
        s, a, r, s2, continues = sample()
        noise = (limit * torch.tensor(rng.normal(0, 0.2, (16, 2)))).clamp(-0.5 * limit, 0.5 * limit)
        a2 = ((relu_actor if self.proxy else self.policy)(self.target_actor, s2) + noise).clamp(low, high)
        y = (r + 0.99 * continues * torch.min(*(mlp(w, torch.cat([s2, a2], 1)) for w in self.target_critics))).detach()
        self.descend("critics", sum(((mlp(w, torch.cat([s, a], 1)) - y) ** 2).mean() for w in self.critics))
        if number % 2 == 0:
            self.descend("actor", -mlp(self.critics[0], torch.cat([s, self.policy(self.actor, s)], 1)).mean())
            pairs = [*zip(self.target_critics, self.critics, strict=True)] + [(self.target_actor, self.actor)] * (
                not self.proxy
            )
            for target, online in pairs:
                for name in target:
                    target[name].data = 0.995 * target[name].data + 0.005 * online[name].data


class Compare(Callback):
    def on_train_start(self, trainer, model):
        self.naive, self.steps = NaiveTD3(model), 0

    def on_train_batch_start(self, trainer, model, *args):
        self.observation = torch.tensor(model.explorer.observation)[None]

    def on_train_batch_end(self, trainer, model, *args):
        naive, rng, rows = self.naive, generator(Stream.STEP, self.steps), model.explorer.buffer.state_dict()["rows"]
        action = naive.policy(naive.actor, self.observation)[0] + limit * torch.tensor(rng.normal(0, 0.1, 2))
        torch.testing.assert_close(rows[-1, 3:5], action.clamp(low, high).float())
        self.steps += 1
        naive.update(rows, rng, self.steps)
        for name in ("actor", "target_actor", "critics", "target_critics"):
            expected = getattr(naive, name)
            expected = [each for w in (expected if "critics" in name else [expected]) for each in w.values()]
            ours = list(getattr(model, name).parameters())
            torch.testing.assert_close(ours, expected, rtol=1e-9, atol=1e-9)
            if name in naive.gradients:  # Adam would hide a gradient's scale.
                torch.testing.assert_close([each.grad for each in ours], naive.gradients[name], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("framework", ["vanilla", "proxy", "ann"])
def test_four_updates_equal_naive_ones(framework, tmp_path):
    torch.manual_seed(0)
    model, compare = small_td3(framework, None if framework == "ann" else PLIF(self_prediction=True)), Compare()
    toy.trainer(tmp_path, max_steps=4, precision="64-true", callbacks=[compare]).fit(model)
    assert compare.steps == 4 and all(each.any() for each in compare.naive.gradients["actor"])


def test_only_an_ending_before_the_time_limit_is_terminal(tmp_path):
    model = small_td3("ann", random_steps=300)
    toy.trainer(tmp_path, max_steps=1).fit(model)
    s, a, _, s2, continues = model.explorer.buffer.state_dict()["rows"].split([3, 2, 1, 3, 1], dim=1)
    assert torch.equal(continues[:, 0] == 0, s2[:, 0] > 2) and not continues.all()
    starts_anew = (s2[:-1] != s[1:]).any(dim=1)
    assert (starts_anew & continues[:-1, 0].bool()).sum() > 5
    np.testing.assert_allclose([a.amin(0).tolist(), a.amax(0).tolist()], [LOW, HIGH], atol=0.1)
