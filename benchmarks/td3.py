"""A TD3 step with the S-PLIF actor under our Trainer, beside the same networks on SpikingJelly in a bare loop.

A step is one action in the environment and one update, on both sides.
"""

import argparse
import copy
import itertools

import numpy as np
import torch
import torch.nn.functional as F
from spikingjelly.activation_based import functional, surrogate
from torch import Tensor, nn

from benchmarks import in_turns
from benchmarks.jelly_self_prediction import SPLIFNode
from benchmarks.network_setup import machine
from prednext_lightning import TD3
from prednext_lightning.control.episodes import Explorer
from prednext_lightning.control.replay import ReplayBuffer
from prednext_lightning.neurons import PLIF

RANDOM_STEPS = 1000


class JellyActor(nn.Module):
    """A copy of our actor with SpikingJelly's neurons."""

    def __init__(self, ours: nn.Module) -> None:
        super().__init__()
        self.parts = copy.deepcopy(ours)
        self.parts.sn = nn.ModuleList(SPLIFNode() for _ in ours.sn)
        self.fire = surrogate.DeterministicPass()

    def encode(self, observations: Tensor) -> Tensor:
        fields = self.parts.encoder
        drive = (-0.5 * ((observations.tanh()[..., None] - fields.mean) / fields.std) ** 2).exp().flatten(1)
        u, spikes = torch.zeros_like(drive), []
        for _ in range(fields.time_steps):
            u = u + drive
            spikes.append(self.fire(u - 0.999))
            u = u - 0.999 * spikes[-1]
        return torch.stack(spikes)

    def forward(self, observations: Tensor) -> Tensor:
        parts = self.parts
        spikes = self.encode(observations)
        for linear, node in zip(parts.linear, parts.sn, strict=True):
            spikes = node(linear(spikes))
        functional.reset_net(parts.sn)
        rates = spikes.mean(0).unflatten(1, parts.readout_weight.shape)
        return parts.bounds((rates * parts.readout_weight).sum(-1) + parts.readout_bias)


class JellyTD3:
    """The loop of TD3's reference code."""

    def __init__(self, ours: TD3, device: str) -> None:
        self.actor, self.critics = JellyActor(ours.actor).to(device), copy.deepcopy(ours.critics).to(device)
        self.proxy = copy.deepcopy(ours.target_actor).to(device) if ours.framework == "proxy" else None
        self.target_actor, self.target_critics = self.proxy or copy.deepcopy(self.actor), copy.deepcopy(self.critics)
        trained = filter(None, (self.actor, self.critics, self.proxy))
        self.optimizers = {
            each: torch.optim.Adam(each.parameters(), 3e-3 if each is self.proxy else 3e-4) for each in trained
        }
        self.limit, self.batch_size = self.actor.parts.bounds.limit, ours.settings.batch_size
        self.explorer = Explorer(ours.open_environment(), ReplayBuffer(100_000, *ours.sizes))
        self.rng, self.steps = np.random.default_rng(0), itertools.count(1)
        for _ in range(RANDOM_STEPS):
            self.explorer.step(self.explorer.env.action_space.sample())

    def step(self) -> None:
        limit = self.limit
        with torch.no_grad():
            action = self.actor(torch.as_tensor(self.explorer.observation).to(limit)[None])[0]
            self.explorer.step((action + 0.1 * limit * torch.randn_like(action)).clamp(-limit, limit).cpu().numpy())
        if self.proxy:
            seen = self.explorer.buffer.sample(self.batch_size, self.rng, limit).observations
            with torch.no_grad():
                wanted = self.actor(seen)
            self.descend(self.proxy, F.mse_loss(self.proxy(seen), wanted))
        seen, actions, rewards, following, continues = self.explorer.buffer.sample(self.batch_size, self.rng, limit)
        with torch.no_grad():
            noise = limit * (0.2 * torch.randn_like(actions)).clamp(-0.5, 0.5)
            following = torch.cat([following, (self.target_actor(following) + noise).clamp(-limit, limit)], 1)
            wanted = rewards + 0.99 * continues * torch.minimum(*(each(following) for each in self.target_critics))
        taken = torch.cat([seen, actions], 1)
        self.descend(self.critics, sum(F.mse_loss(each(taken), wanted) for each in self.critics))
        if next(self.steps) % 2 == 0:
            self.descend(self.actor, -self.critics[0](torch.cat([seen, self.actor(seen)], 1)).mean())
            pairs = [(self.target_critics, self.critics), *[(self.target_actor, self.actor)] * (not self.proxy)]
            for target, online in pairs:
                for old, new in zip(target.parameters(), online.parameters(), strict=True):
                    old.data.lerp_(new.data, 0.005)

    def descend(self, network: nn.Module, loss: Tensor) -> None:
        self.optimizers[network].zero_grad()
        loss.backward()
        self.optimizers[network].step()


def check_same(model: TD3) -> None:
    ours, theirs = copy.deepcopy(model.actor).double(), JellyActor(model.actor).double()
    observations = torch.randn(64, model.sizes[0], dtype=torch.float64)
    results = [
        (actions := actor(observations), *torch.autograd.grad(actions.sum(), encoder.mean))
        for actor, encoder in ((ours, ours.encoder), (theirs, theirs.parts.encoder))
    ]
    assert results[0][0].std(0).any()
    torch.testing.assert_close(*results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--env", default="Hopper-v4", help="a Gymnasium environment")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="cpu or cuda")
    parser.add_argument("--batch", type=int, default=256, help="transitions in an update")
    parser.add_argument("--repeats", type=int, default=3, help="timed blocks of 100 steps, after one to warm up")
    args = parser.parse_args()
    print(f"{machine(args.device)}; {args.env}, batch {args.batch}")
    for framework in ("vanilla", "proxy"):
        torch.manual_seed(0)
        model = TD3(args.env, framework, PLIF(self_prediction=True), batch_size=args.batch, random_steps=RANDOM_STEPS)
        check_same(model)
        peer = JellyTD3(model, args.device)
        seconds = in_turns.seconds_per_step(
            model, None, peer.step, args.device, args.repeats, 100, **TD3.trainer_defaults
        )
        in_turns.report(framework, *seconds)


if __name__ == "__main__":
    main()
