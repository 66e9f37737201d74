"""SEW ResNet-18 beside SpikingJelly's on real clips: the same result, then time and memory."""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import network_setup as setup
from prednext_lightning import PredNext, SimSiam
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.neurons import kernel_report

PARTS = ("check", "train", "inference", "memory", "kept", "pretraining")


def check(names: list[str], args: argparse.Namespace) -> None:
    """In float64, because in float32 one spike that rounds the other way changes all that follows it."""
    clips = setup.load_clips(args.videos, min(args.frames, 4), 2, 64).to(args.device, torch.float64)
    results = []
    for name in names:
        network = setup.build(name, compile=False).to(clips)
        features = network(setup.laid_out(name, clips))
        features.square().mean().backward()
        results.append([features, *(each.grad for each in network.parameters()), *network.buffers()])
        torch.testing.assert_close(results[-1], results[0], rtol=1e-7, atol=1e-9)
    print(f"Features, gradients and running statistics agree in float64 (mean feature {features.mean():.2f}).")


def timing(part: str, names: list[str], clips: Tensor, repeats: int) -> None:
    step = setup.train_step if part == "train" else setup.inference
    calls = {}
    for name in names:
        network = setup.build(name).to(clips.device)
        if part == "inference":
            # Fresh running statistics would leave the deep layers silent.
            for module in network.modules():
                if hasattr(module, "momentum"):
                    module.momentum = 1.0
            with torch.no_grad(), setup.mixed_precision(clips):
                network(setup.laid_out(name, clips[:, :1]))
        calls[name] = partial(step, network, setup.laid_out(name, clips))
    seconds = setup.median_seconds(calls, repeats)
    for name, each in seconds.items():
        ratios = (f"{seconds[peer] / each:5.2f}× {peer}" for peer in names if peer.startswith("jelly"))
        print(f"{part:10}{setup.CONTENDERS[name]:54}{1000 * each / clips.shape[1]:8.3g} ms per clip  ", *ratios)


def memory(names: list[str], args: argparse.Namespace) -> None:
    """The growth of a training step's peak from one batch to a batch three times as large, each in a new process."""
    added = {}
    for name in names:
        small, large = (_in_new_process(_training_peak, name, args, batch) for batch in (args.batch, 3 * args.batch))
        added[name] = (large - small) / (2 * args.batch)
        share = f"{added[name] / added[names[0]]:5.2f} of {names[0]}"
        print(f"{'memory':10}{setup.CONTENDERS[name]:54}{added[name] / 1e6:8.1f} MB per added clip  {share}")


def kept(args: argparse.Namespace) -> None:
    """What one more clip adds to the tensors saved for the backward pass under bf16, on any device."""
    for name in ("ours", "recompute"):
        one, two = (_saved_bytes(name, args, batch) for batch in (1, 2))
        print(f"{'kept':10}{setup.CONTENDERS[name]:54}{args.frames * (two - one) / 1e6:8.1f} MB per clip in bf16")


def pretraining(args: argparse.Namespace) -> None:
    """SimSiam with PredNext and AdamW. With 2 clips the host sets the pace; 128 are the paper's batch."""
    for batch, recompute, piece_size in (
        (2, False, None),
        (16, False, None),
        (128, False, None),
        (128, True, None),
        (128, False, 32),
    ):
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        try:
            model = SimSiam(backbone=SEWResNet(recompute=recompute), auxiliary=PredNext(), piece_size=piece_size)
            seconds = _pretraining_seconds(model.cuda(), args, batch)
            result = f"{1000 * seconds:.1f} ms, {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB reserved"
        except torch.OutOfMemoryError:
            result = "does not fit this GPU"
        print(f"SimSiam with PredNext, {batch=}, {recompute=}, {piece_size=}: {result}")


def _training_peak(name: str, args: argparse.Namespace, batch: int) -> int:
    network = setup.build(name).to(args.device)
    clips = setup.laid_out(name, setup.load_clips(args.videos, args.frames, batch, args.size).to(args.device))
    for _ in range(2):
        setup.train_step(network, clips)
    if clips.is_cuda:
        return torch.cuda.max_memory_allocated()
    # Not ru_maxrss, which a new process inherits from its parent.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _saved_bytes(name: str, args: argparse.Namespace, batch: int) -> int:
    """For one time step: every saved activation grows with T, and bf16 is slow on most CPUs."""
    saved: list[Tensor] = []
    network, clips = setup.build(name).to(args.device), setup.load_clips(args.videos, 1, batch, args.size)
    with torch.autocast(args.device, torch.bfloat16), torch.autograd.graph.saved_tensors_hooks(saved.append, id):
        network(clips.to(args.device))
    return sum({each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in saved}.values())


def _pretraining_seconds(model: SimSiam, args: argparse.Namespace, size: int) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    clips = setup.load_clips(args.videos, args.frames, size, args.size)
    batch = {key: [clips.cuda(), clips.flip(-1).cuda()] for key in ("views", "next_views")}

    def step() -> None:
        optimizer.zero_grad()
        with setup.mixed_precision(batch["views"][0]):
            loss = model.losses(batch)[0]["loss"]
        loss.backward()
        optimizer.step()

    return setup.median_seconds({"step": step}, args.repeats)["step"]


def _in_new_process(function: object, *arguments: object) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = setup.common_arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="pretraining runs on CUDA only")
    parser.add_argument("--contenders", nargs="+", choices=setup.CONTENDERS, help="unset, jelly-best runs on CUDA only")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    names = args.contenders or ["jelly", *["jelly-best"] * on_gpu, "ours", "recompute"]
    print(f"{setup.machine(args.device)}; T = {args.frames}, {args.size} px, batch {args.batch}")
    print(kernel_report(SEWResNet(), torch.device(args.device)))
    if "check" in args.parts:
        check(names, args)
    clips = setup.load_clips(args.videos, args.frames, args.batch, args.size).to(args.device)
    if "train" in args.parts:
        timing("train", names, clips, args.repeats)
    if "inference" in args.parts:
        timing("inference", [name for name in names if name != "recompute"], clips, args.repeats)
    if on_gpu:
        torch.cuda.empty_cache()
    if "memory" in args.parts:
        memory(names, args)
    if "kept" in args.parts:
        kept(args)
    if "pretraining" in args.parts and on_gpu:
        pretraining(args)


if __name__ == "__main__":
    main()
