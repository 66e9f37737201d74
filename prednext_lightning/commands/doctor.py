"""`prednext doctor`: what to run on a new machine, and to paste into a bug report."""

import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from prednext_lightning import PredNext, SimCLR, VideoFolder, __version__
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.data.synthetic import write_video
from prednext_lightning.data.workers import usable_cores
from prednext_lightning.errors import TrainingError
from prednext_lightning.jit.choice import half_precision, why_no_kernels
from prednext_lightning.jit.trust import run_check
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF, Neuron, RoundingIF
from prednext_lightning.video import read_frames

_LIBRARIES = ("torch", "torchvision", "lightning", "triton", "numba", "numpy", "av", "spikingjelly")
_PRECISIONS = (torch.float32, torch.bfloat16, torch.float16)
_FRAMES = 64


def doctor(quick: bool = False) -> None:
    """Print versions and devices, check every kernel, decode a generated video, and time the loader and a step.

    Args:
        quick: Check the kernels for LIF alone, and time a tiny clip.
    """
    installed = {str(each.name).lower(): each.version for each in metadata.distributions()}
    print(f"prednext_lightning {__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(f"{name} {installed.get(name, 'missing')}" for name in _LIBRARIES))
    print(f"CPU: {usable_cores()} cores, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    for index, gpu in enumerate(gpus):
        print(f"cuda:{index}: {gpu.name}, sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB")
    print(f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}" if gpus else "torch finds no GPU.")

    kinds = {gpu.name: torch.device("cuda", index) for index, gpu in reversed(list(enumerate(gpus)))}
    devices = sorted(kinds.values(), key=str) or [torch.device("cpu")]
    faults = [fault for device in devices for fault in _check_kernels(device, quick)]
    with tempfile.TemporaryDirectory() as folder:
        faults += _check_decoding(Path(folder) / "videos" / "ramp.mp4")
        _time_training(Path(folder), devices[0], quick)
    if faults:
        raise TrainingError(f"{len(faults)} of the checks failed. A run avoids a kernel that fails, and is slower.")
    print("\nAll checks passed.")


def _check_kernels(device: torch.device, quick: bool) -> Iterator[str]:
    print(f"\nKernels on {device}, beside plain PyTorch. They are compiled the first time.")
    if reason := why_no_kernels(device):
        print(f"  None is used, because {reason}.")
        return
    neurons: dict[str, Neuron] = {"LIF": LIF()}
    if not quick:
        for kind, predicts in product((IF, LIF, PLIF, CLIF), (False, True)):
            neurons[kind.__name__ + " with self-prediction" * predicts] = kind(self_prediction=predicts)
        neurons |= {"LIF with levels": LIF(levels=4), "RoundingIF": RoundingIF()}
    checks: dict[str, list[tuple[Any, ...]]] = {"colour": [("video.colour.apply:colour", torch.float32)]}
    if device.type == "cpu":
        checks["convolution"] = [("neurons.checks:winograd", torch.float32)]
    checks["BatchNorm"] = [("neurons.checks:norm", dtype) for dtype in _PRECISIONS]
    for name, neuron in neurons.items():
        variant = bool(list(neuron.parameters())), *neuron.rule
        checks[name] = [
            (f"neurons.checks:{each}", dtype, *variant)
            for dtype in _PRECISIONS
            for each in ("layer", "neuron", "stream")
        ]
    for name, calls in checks.items():
        outcomes = [(call[1], run_check(call[0], device, *call[1:])) for call in calls]
        faults = {f"{dtype} {fault}": None for dtype, fault in outcomes if fault}
        passed = ", ".join(dict.fromkeys(str(dtype).removeprefix("torch.") for dtype, _ in outcomes))
        print(f"  {name:<28}{'FAILED: ' + '; '.join(faults) if faults else 'passed in ' + passed}", flush=True)
        yield from faults


def _check_decoding(path: Path) -> list[str]:
    """Each frame's brightness tells its number."""
    greys, wanted = np.arange(_FRAMES, dtype=np.uint8) * 4, [40, 3, 63, 17]
    grain = np.random.default_rng(0).integers(4, size=(240, 320, 3), dtype=np.uint8)
    write_video(path, greys[:, None, None, None] + grain)
    found = (read_frames(path, wanted).float().mean((1, 2, 3)) / 4 - 0.25).round().int().tolist()
    print(f"\nDecoding H.264: {'passed' if found == wanted else f'FAILED: frames {wanted} came as {found}'}")
    return ["decoding"] * (found != wanted)


def _time_training(folder: Path, device: torch.device, quick: bool) -> None:
    on_gpu = device.type == "cuda"
    frames, size, batch = (2, 32, 2) if quick else (16, 128, 16 if on_gpu else 2)
    data = VideoFolder(
        folder / "videos", frames=frames, size=size, batch_size=batch, clips_per_video=batch, num_workers=0
    )
    data.setup("fit", ClipRequest(views=2, colour=True, next_clip_gap=0))
    loader = data.train_dataloader()
    print(f"Loading 320×240 video: {batch / _seconds(lambda: next(iter(loader))):.0f} samples a second in one process")
    loaded = data.on_after_batch_transfer(data.transfer_batch_to_device(next(iter(loader)), device, 0))
    model = SimCLR(auxiliary=PredNext()).to(device)
    half = half_precision(device)

    def step() -> None:
        with torch.autocast(device.type, half, enabled=on_gpu):
            loss = model.losses(loaded)[0]["loss"]
        loss.backward()
        loss.item()

    print(
        f"SimCLR with PredNext on {device}, batch {batch}, {frames} × {size} px: {1000 * _seconds(step):.0f} ms a step"
    )


def _seconds(call: Callable[[], object]) -> float:
    """The median of three calls, after one to warm up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
