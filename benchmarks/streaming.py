"""SEW ResNet-18 one frame at a time, beside SpikingJelly's single-step mode."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
import torch
from spikingjelly.activation_based import functional
from torch import Tensor, nn

from benchmarks import network_setup as setup
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.backbones.base import MEAN, STD
from prednext_lightning.deploy.onnx_export import as_onnx
from prednext_lightning.deploy.portable import Portable


def ours(network: SEWResNet, frames: Tensor, states: list) -> Tensor:
    for frame in frames:
        features, states[0] = network.step(frame, states[0])
    return features


def exported(network: SEWResNet, frames: Tensor) -> Callable[[], None]:
    """The same steps from the streaming ONNX file, which also does the preprocessing."""
    clip = {"frames": len(frames), "size": frames.shape[-1]}
    options = onnxruntime.SessionOptions()
    # Its threads would spin on, and slow whichever contender comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(as_onnx(Portable(network, None, [], clip, "videos"), stream=True), options)
    pixels = ((frames * STD + MEAN) * 255).round().byte().movedim(2, -1).contiguous().numpy()
    state = {each.name: np.zeros([frames.shape[1], *each.shape[1:]], np.float32) for each in session.get_inputs()[1:]}
    wanted = ["features", *(name.replace("state.", "next.", 1) for name in state)]

    def run() -> None:
        for frame in pixels:
            state.update(zip(state, session.run(wanted, {"frame": frame, **state})[1:], strict=True))

    return run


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
    if args.device == "cpu":
        calls["our ONNX file"] = exported(network, frames)
    seconds = setup.median_seconds(calls, args.repeats)
    print(f"{setup.machine(args.device)}; {args.size} px, batch {args.batch}; the features agree in float64")
    for name, each in seconds.items():
        print(f"{name:14}{args.frames / each:7.1f} frames a second{seconds['SpikingJelly'] / each:6.2f}×")


if __name__ == "__main__":
    main()
