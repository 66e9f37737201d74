"""What size costs: a second start on 240,000 listed videos, a worker's memory, and one clip from a two-hour file.

    python -m benchmarks.loader_scale

The videos are generated: Kinetics is laid out with hard links to a few small files. Memory is read from Linux's /proc.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
import timeit
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import decord
import torch

from prednext_lightning.data import ClipRequest, Kinetics
from prednext_lightning.data.index import cache
from prednext_lightning.data.media import VIDEOS
from prednext_lightning.video import count_frames, read_frames
from tests.video.numbered import numbered, remux

LINKS_PER_FILE = 30_000


def write_kinetics(root: Path, videos: int) -> None:
    rows = ["label,youtube_id,time_start,time_end,split,is_cc"]
    (root / "train").mkdir(parents=True)
    for number in range(videos):
        if number % LINKS_PER_FILE == 0:
            source = numbered(root.parent / f"{number}.mp4", 300, height=16, width=16)
        (root / f"train/{number:011}_000010_000020.mp4").hardlink_to(source)
        rows.append(f"class {number % 400},{number:011},10,20,train,0")
    (root / "annotations").mkdir()
    (root / "annotations/train.csv").write_text("\n".join(rows))


def start(root: Path) -> tuple[Kinetics, float]:
    data, began = Kinetics(root, frames=1, size=8, batch_size=128, num_workers=1), time.perf_counter()
    data.setup("fit", ClipRequest(labelled=True))
    return data, time.perf_counter() - began


def private_megabytes(process: multiprocessing.Process) -> float:
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private")) / 1000


def worker_memory(data: Kinetics, samples: int) -> None:
    batches = iter(data.train_dataloader())
    for quarter in range(1, 5):
        for _ in islice(batches, samples // 4 // data.batch_size):
            pass
        (worker,) = multiprocessing.active_children()
        print(f"Worker's own memory after {quarter * samples // 4} samples: {private_megabytes(worker):.1f} MB")


def peer_clip(path: Path, indices: range) -> None:
    decord.VideoReader(str(path), num_threads=1).get_batch(list(indices))


def long_file(folder: Path) -> None:
    part = numbered(folder / "part.mp4", 60, height=240, width=320)
    for suffix in ("mp4", "mkv"):
        for name, repeat in (("12 s", 5), ("2 h", 3000)):
            path = remux([part], folder / f"{repeat}.{suffix}", repeat=repeat)
            indices = range(count_frames(path) - 31, count_frames(path), 2)
            ours, peer = (min(timeit.repeat(partial(f, path, indices), number=1)) for f in (read_frames, peer_clip))
            print(f"The last clip of a {name} {suffix}: {1000 * ours:.0f} ms; decord {1000 * peer:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=240_000)
    parser.add_argument("--samples", type=int, default=40_000, help="over which to watch the worker's memory")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "prednext-scale-benchmark"))
    args = parser.parse_args()
    os.environ["PREDNEXT_CACHE"] = str(args.scratch / "cache")
    torch.set_num_threads(1)

    root = args.scratch / str(args.videos) / "kinetics"
    if not root.exists():
        write_kinetics(root, args.videos)
        record = cache._probe_one(VIDEOS, str(root.parent / "0.mp4"))
        with mock.patch.object(cache, "_probe_all", lambda paths, _: [record] * len(paths)):  # they are all alike
            start(root)
    data, seconds = start(root)
    print(f"A second start on {args.videos} videos: {seconds:.1f} s")
    worker_memory(data, args.samples)
    long_file(args.scratch)


if __name__ == "__main__":
    main()
