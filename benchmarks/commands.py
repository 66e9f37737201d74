"""Times every command and public call on a small input and on one ten times as large.

    python -m benchmarks.commands VIDEOS IMAGES EVENTS

VIDEOS holds 600 videos or more in class folders, IMAGES 5,000 images and EVENTS 1,000 recordings, likewise. Start-up is
timed in processes of its own. The rest runs in this one, after a pass that compiles the kernels.
"""

import argparse
import contextlib
import io
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

from prednext_lightning import cli, load_backbone
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.search import Searcher
from prednext_lightning.data import media
from prednext_lightning.data.listing.tree import list_files
from prednext_lightning.data.synthetic import write_video
from prednext_lightning.events import read_events
from prednext_lightning.video import count_frames, read_frames

QUIET = "--trainer.enable_progress_bar false --trainer.devices 1"
NETWORK = "--model.backbone.width 16 --data.frames 8 --data.size 64"
Timed = Iterator[tuple[str, Callable[[], object]]]


def prednext(command: str) -> Callable[[], None]:
    return partial(cli.main, command.split())


def link_some(source: Path, medium: media.Medium, count: int, target: Path) -> list[Path]:
    """`count` files of two classes, a fifth of them for testing."""
    files = list_files(source, medium, "")
    links = []
    for number in range(count):
        file = Path(files[number * len(files) // count]).absolute()
        links.append(
            target / ("train" if number % 5 else "test") / "ab"[2 * number // count] / f"{number}{file.suffix}"
        )
        links[-1].parent.mkdir(parents=True, exist_ok=True)
        links[-1].symlink_to(file)
    return links


def on_videos(source: Path, n: int) -> Timed:
    videos = link_some(source, media.VIDEOS, 60 * n, Path("videos"))
    data = f"--data VideoFolder --data.root videos {QUIET}"
    yield "`check`, indexing 60 videos", prednext("check --data VideoFolder --data.root videos")
    yield "`check`, already indexed", prednext("check --data VideoFolder --data.root videos")
    yield "`count_frames`, `read_frames`, 60 videos", lambda: [read_frames(v, [0, count_frames(v) - 1]) for v in videos]
    for name in ("SimCLR", "MoCo", "BYOL", "SimSiam", "BarlowTwins"):
        options = f"--model.auxiliary PredNext {NETWORK} {data} --data.batch_size {4 * n} --trainer.max_steps 3"
        yield (
            f"`fit` {name} + PredNext, 3 steps of 4 videos",
            prednext(f"fit --model {name} {options} --trainer.default_root_dir {name}"),
        )
    pretrained, tuned = "SimCLR/checkpoints/last.ckpt", "tuned/checkpoints/last.ckpt"
    options = f"--model.pretrained {pretrained} {data} --data.batch_size 16"
    tuning = "--data.frames 8 --data.size 64 --trainer.max_epochs 1 --trainer.default_root_dir tuned"
    yield "`fit` Finetune, an epoch of 48 videos", prednext(f"fit --model Finetune {options} {tuning}")
    yield "`test`, 12 videos", prednext(f"test --ckpt_path {tuned} {data}")
    yield "`test` Retrieval, 60 videos, 2 clips each", prednext(f"test --model Retrieval --model.clips 2 {options}")
    yield "`embed`, 60 videos, 2 clips each", prednext(f"embed {pretrained} videos --clips 2")
    yield "`search` among 60 videos", prednext(f"search {pretrained} embeddings.npz {videos[0]}")
    yield "`predict`, 12 videos", prednext(f"predict {tuned} videos/test")
    yield "`energy`, 2 videos", prednext(f"energy {tuned} videos --sample {2 * n}")
    yield "`embed` from Python, the 60 videos again", lambda: embed(pretrained, Path("videos"))
    searcher = Searcher(pretrained, "embeddings.npz")
    yield "`Searcher.search`, 5 queries", lambda: list(map(searcher.search, videos[: 5 * n]))
    for name in ("model.safetensors", "model.onnx", "model.nir", "model"):
        yield f"`export` to `{name}`, the same in both", prednext(f"export {tuned} --out {name}")
    yield from on_a_long_video(videos[0], tuned, n)
    converting = f"--model.pretrained timm/resnet18.tv_in1k --data.frames 4 --data.size 64 {data} --data.batch_size 4"
    for name in ("--model Distil", "--config accurate"):
        options = f"{converting} --trainer.max_steps {2 * n} --trainer.default_root_dir {name.split()[1]}"
        yield f"`fit {name}`, converting and 2 steps", prednext(f"fit {name} {options}")
    for number in range(n):
        for run in ("SimCLR", "tuned"):
            shutil.copytree(run, f"many/{run}{number}")
    yield "`report` on 2 runs", prednext("report many --umap false")
    seeds = ",".join(map(str, range(n)))
    study = f"study table5 --root.ucf101 . --without hmdb51 --rows *imagenet* --weights.imagenet {pretrained}"
    yield "`study`, planning 1 seed", prednext(f"{study} --seeds {seeds} --print_commands true")


def on_a_long_video(video: Path, checkpoint: str, n: int) -> Timed:
    frames = read_frames(video, [each % count_frames(video) for each in range(1500 * n)])
    write_video(Path("long.mp4"), frames.movedim(1, -1).numpy())
    yield "`predict --timeline`, 1,500 frames", prednext(f"predict {checkpoint} long.mp4 --timeline --out segments.csv")
    yield "`embed --window 2`, 1,500 frames", prednext(f"embed {checkpoint} long.mp4 --window 2 --out moments.npz")
    yield "`search` for a moment in those", prednext(f"search {checkpoint} moments.npz long.mp4 --start 20 --end 23")
    backbone = load_backbone(checkpoint)

    def stream() -> None:
        state = None
        for frame in torch.nn.functional.interpolate(frames[: 100 * n], 64) / 64 - 2:
            _, state = backbone.step(frame[None], state)

    yield "`backbone.step`, 100 frames", stream


def on_events(source: Path, n: int) -> Timed:
    files = link_some(source, media.EVENTS, 100 * n, Path("events"))
    data, checkpoint = "--data EventFolder --data.root events", "on_events/checkpoints/last.ckpt"
    options = "--model.backbone.width 16 --data.size 34 --trainer.max_epochs 1 --trainer.default_root_dir on_events"
    yield "`read_events`, 100 recordings", lambda: list(map(read_events, files))
    yield "`check`, indexing 100 recordings", prednext(f"check {data}")
    yield "`fit` Finetune, an epoch of 80 recordings", prednext(f"fit --model Finetune {options} {data} {QUIET}")
    yield "`predict`, 100 recordings", prednext(f"predict {checkpoint} events --out events.csv")


def on_images_and_control(source: Path, n: int) -> Timed:
    link_some(source, media.IMAGES, 500 * n, Path("images"))
    for name in ("CIFAR10Net", "CIFAR10NetSeq"):
        options = f"--model.backbone {name} --model.backbone.width 8 --data ImageFolder --data.root images {QUIET}"
        options += f" --data.batch_size 50 --trainer.max_epochs 1 --trainer.default_root_dir {name}"
        yield f"`fit` {name}, an epoch of 500 images", prednext(f"fit --model Finetune {options}")
    options = f"--model.env Hopper-v4 --model.random_steps {1000 * n} --trainer.max_steps {50 * n} {QUIET}"
    yield (
        "`fit` TD3, 1,000 random steps and 50 updates",
        prednext(f"fit --model TD3 {options} --trainer.default_root_dir td3"),
    )
    yield (
        "`test` TD3, 10 episodes",
        prednext(f"test --ckpt_path td3/checkpoints/last.ckpt --model.test_episodes {10 * n}"),
    )


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        call()
    return time.perf_counter() - start


def one_pass(videos: Path, images: Path, events: Path, n: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["PREDNEXT_CACHE"] = f"{folder}/cache"
        parts = on_videos(videos, n), on_events(events, n), on_images_and_control(images, n)
        return {name: seconds(call) for part in parts for name, call in part}


def time_the_starts() -> None:
    """Each command's `--help`, which loads its libraries and builds its parser, in turns with the bare imports."""
    commands = {f"import {name}": ["-c", f"import {name}"] for name in ("torch", "lightning.pytorch")}
    for name in ("", "fit ", "embed ", "search ", "export ", "report "):
        commands[f"prednext {name}--help"] = f"-m prednext_lightning {name}--help".split()
    run = partial(subprocess.run, check=True, capture_output=True)
    rounds = [[seconds(partial(run, [sys.executable, *each])) for each in commands.values()] for _ in range(3)]
    for name, *times in zip(commands, *rounds, strict=True):
        print(f"| `{name}` | {min(times):.2f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("videos", "images", "events"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    time_the_starts()
    _, small, large = (one_pass(args.videos, args.images, args.events, n) for n in (1, 1, 10))
    print("\n| Small input | Seconds | Ten times the input | Growth |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.2f} | {large[name]:.2f} | {large[name] / small[name]:.1f}× |")


if __name__ == "__main__":
    main()
