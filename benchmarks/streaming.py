"""SEW ResNet-18 one frame at a time, beside SpikingJelly's single-step mode."""

from functools import partial

import torch
from spikingjelly.activation_based import functional
from torch import Tensor, nn

from benchmarks import network_setup as setup
from prednext_lightning.backbones import SEWResNet


def ours(network: SEWResNet, frames: Tensor, states: list) -> Tensor:
    for frame in frames:
        features, states[0] = network.step(frame, states[0])
    return features


@torch.inference_mode()
def theirs(network: nn.Module, frames: Tensor) -> Tensor:
    for frame in frames:
        features = network(frame)
    return features


def main() -> None:
    parser = setup.common_arguments(__doc__)
    parser.set_defaults(batch=1, frames=32)
    args = parser.parse_args()
    frames = setup.load_clips(args.videos, args.frames, args.batch, args.size).to(args.device)
    network, peer = setup.build("ours").to(args.device), setup.build("jelly").network.to(args.device)
    # Fresh running statistics would leave the deep layers silent.
    for module in network.modules():
        vars(module).update({"momentum": 1.0} if "momentum" in vars(module) else {})
    with torch.no_grad():
        network(frames[:8])
    peer.load_state_dict(network.eval().state_dict())
    functional.set_step_mode(peer.eval(), "s")
    start = frames[:2].double()
    torch.testing.assert_close(ours(network.double(), start, [None]), theirs(peer.double(), start))
    functional.reset_net(peer.float())
    calls = {
        "ours": partial(ours, network.float(), frames, [None]),
        "SpikingJelly": partial(theirs, peer, frames.contiguous()),
    }
    seconds = setup.median_seconds(calls, args.repeats)
    print(f"{setup.machine(args.device)}; {args.size} px, batch {args.batch}; the features agree in float64")
    for name, each in seconds.items():
        print(f"{name:14}{args.frames / each:7.1f} frames a second{seconds['SpikingJelly'] / each:6.2f}×")


if __name__ == "__main__":
    main()
