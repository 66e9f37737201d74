"""The networks, clips and clock that the network benchmarks share."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from spikingjelly.activation_based import functional, neuron, surrogate
from spikingjelly.activation_based.model.sew_resnet import sew_resnet18
from torch import Tensor, nn

from prednext_lightning.backbones import SEWResNet
from prednext_lightning.video import count_frames, read_frames

NODE = {"v_threshold": 0.5, "surrogate_function": surrogate.ATan(), "detach_reset": True}
CONTENDERS = {
    "jelly": "SpikingJelly as installed",
    "jelly-best": "SpikingJelly, channels-last, float32 state, compiled",
    "jelly-compiled": "SpikingJelly, compiled",
    "ours": "ours",
    "recompute": "ours, recompute=True",
}


class Float32LIFNode(neuron.LIFNode):
    """Under autocast SpikingJelly's state follows the input to half precision, which turns its kernel off."""

    def materialize_states(self, inputs: tuple[Tensor, ...], states: Any, step_mode: str) -> tuple[Tensor]:
        return (torch.zeros_like(inputs[0][0], dtype=torch.promote_types(inputs[0].dtype, torch.float32)),)


class Jelly(nn.Module):
    """SpikingJelly's SEW ResNet-18 without its classifier, reset after each clip."""

    def __init__(self, best: bool) -> None:
        super().__init__()
        self.network = sew_resnet18(cnf="ADD", spiking_neuron=Float32LIFNode if best else neuron.LIFNode, **NODE)
        self.network.fc = nn.Identity()
        functional.set_step_mode(self.network, "m")
        if best:
            self.network.to(memory_format=torch.channels_last)

    def forward(self, clips: Tensor) -> Tensor:
        features = self.network(clips)
        functional.reset_net(self.network)
        return features


def build(name: str, compile: bool = True) -> nn.Module:
    """A contender. All have the same weights."""
    torch.manual_seed(0)
    ours = SEWResNet(recompute=name == "recompute")
    if not name.startswith("jelly"):
        return ours
    jelly = Jelly(best=name == "jelly-best")
    jelly.network.load_state_dict(ours.state_dict())
    if compile and name != "jelly":
        jelly.network.compile()
    return jelly


def laid_out(name: str, clips: Tensor) -> Tensor:
    """The clips as that contender's loader would give them."""
    return clips.contiguous() if name in ("jelly", "jelly-compiled") else clips


def load_clips(folder: Path, frames: int, batch: int, size: int) -> Tensor:
    """Normalised `[T, B, 3, H, W]`, channels last in memory, from the videos under `folder` in turn."""
    videos = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".avi", ".mp4", ".mkv", ".webm"))
    if not videos:
        raise SystemExit(f"There are no videos under {folder}. Name a folder of them with --videos.")
    clips = torch.empty(frames, batch, size, size, 3).movedim(-1, 2)
    for index in range(batch):
        path = videos[index % len(videos)]
        last = count_frames(path) - 1
        pictures = read_frames(path, [min(2 * t, last) for t in range(frames)])
        clips[:, index] = (F.interpolate(pictures, (size, size), mode="bilinear", antialias=True) / 255 - 0.45) / 0.225
    return clips


def train_step(network: nn.Module, clips: Tensor) -> None:
    network.train().zero_grad()
    with mixed_precision(clips):
        loss = network(clips).float().square().mean()
    loss.backward()


def inference(network: nn.Module, clips: Tensor) -> None:
    with torch.no_grad(), mixed_precision(clips):
        network.eval()(clips)


def mixed_precision(x: Tensor) -> torch.autocast:
    """bf16 on CUDA; the CPU stays in float32."""
    return torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda)


def median_seconds(calls: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each call's time after a warm-up. They take turns, so a change in the machine's speed meets them all."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def common_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    videos = Path(os.environ.get("PREDNEXT_TEST_DATA", "data")) / "ucf101-sample"
    parser.add_argument("--videos", type=Path, default=videos, help="any folder of videos")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="cpu or cuda")
    parser.add_argument("--frames", type=int, default=16, help="T")
    parser.add_argument("--size", type=int, default=128, help="the side of a frame")
    parser.add_argument("--batch", type=int, default=32 if torch.cuda.is_available() else 4, help="clips in a step")
    parser.add_argument("--repeats", type=int, default=5, help="timed calls, after one to warm up")
    return parser


def machine(device: str) -> str:
    name = torch.cuda.get_device_name() if device == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    return f"{name}, torch {torch.__version__}"
