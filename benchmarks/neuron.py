"""One neuron layer, forward and backward, on the currents that real clips drive in a ResNet's stem."""

import os
from functools import partial
from unittest import mock

import torch
from spikingjelly.activation_based import neuron as jelly
from torch import Tensor, nn

from benchmarks import network_setup as setup
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, BatchNorm
from prednext_lightning.neurons.foreign import run_from_rest


def step(neuron: nn.Module, path: str, x: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
    with mock.patch.dict(os.environ, PREDNEXT_KERNELS=path):
        spikes = run_from_rest(neuron, x)
    return spikes, *torch.autograd.grad(spikes, [x, *neuron.parameters()], grad)


def main() -> None:
    args = setup.common_arguments(__doc__).parse_args()
    torch.manual_seed(0)
    clips = setup.load_clips(args.videos, args.frames, args.batch, args.size)
    stem = nn.Sequential(nn.Conv2d(3, 64, 7, 4, 3), BatchNorm(64))  # the size of the first stage
    x = stem(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]).detach().contiguous().to(args.device).requires_grad_()
    grad = torch.randn_like(x)
    print(f"{setup.machine(args.device)}; float32 {list(x.shape)}")

    node = setup.NODE | {"step_mode": "m"}
    peers = {
        IF: jelly.IFNode(**node),
        LIF: jelly.LIFNode(**node),
        PLIF: jelly.ParametricLIFNode(**node),
        CLIF: jelly.ComplementaryLIFNode(v_threshold=0.5, step_mode="m"),
    }
    for predicts in (False, True):
        for kind, peer in peers.items():
            ours = kind(v_threshold=0.5, self_prediction=predicts).to(x.device)
            other, other_name = (ours, "the plain loop") if predicts else (peer.to(x.device), "SpikingJelly")
            calls = {"ours": partial(step, ours, "fused", x, grad), "peer": partial(step, other, "reference", x, grad)}
            results = zip(calls["ours"]()[:2], calls["peer"]()[:2], strict=True)
            differing = max((~torch.isclose(a, b, rtol=1e-3, atol=1e-4)).float().mean().item() for a, b in results)
            assert differing < 1e-4, f"{differing:.1e} of the spikes or gradients differ"
            seconds = setup.median_seconds(calls, args.repeats)
            name = kind.__name__ + " with self-prediction" * predicts
            fused, plain = 1000 * seconds["ours"], 1000 * seconds["peer"]
            print(f"{name:28}{fused:8.1f} ms, {other_name:15}{plain:8.1f} ms {plain / fused:6.1f}×")


if __name__ == "__main__":
    main()
