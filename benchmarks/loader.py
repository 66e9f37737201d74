"""CPU time per training sample: our workers beside decord + torchvision v2, on the same files in one run.

    python -m benchmarks.loader DATA

DATA holds `ucf101-sample/UCF-101` and `kinetics-sample/val`. The 720p files are those Kinetics clips, enlarged and
encoded by x264 at its defaults. A sample is two views of a clip and its next clip.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import av
import decord
import numpy as np
import torch
from torch.utils.data import default_collate
from torchvision.transforms import v2

from prednext_lightning.data import ClipRequest, VideoFolder
from prednext_lightning.data.order import Draw

UCF101_CLIP = {"frames": 16, "stride": 2, "size": 128}
KINETICS_CLIP = {"frames": 8, "stride": 8, "size": 112}


def peer_sample(path: str, seed: int, frames: int, stride: int, size: int) -> list[torch.Tensor]:
    """The usual loader: decord reads the window once, and torchvision augments it for each view in uint8."""
    augment = v2.Compose(
        [
            v2.RandomResizedCrop(size, (0.2, 0.766), (0.75, 1.3333)),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.6, 0.6, 0.6, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.45] * 3, [0.225] * 3),
        ]
    )
    reader = decord.VideoReader(path, num_threads=1)
    window = stride * np.arange(2 * frames)
    start = np.random.default_rng(seed).integers(max(len(reader) - window[-1], 1))
    clip = torch.from_numpy(reader.get_batch(np.minimum(start + window, len(reader) - 1)).asnumpy())
    return [augment(clip.permute(0, 3, 1, 2)) for _ in range(2)]


def compare(name: str, folder: Path, clip: dict[str, int], samples: int) -> None:
    data = VideoFolder(folder, holdout=0, **clip)
    data.setup("fit", ClipRequest(views=2, colour=True, next_clip_gap=0))
    ours, table = data.train_dataloader().dataset, data.table("train")
    seconds = np.zeros((samples + 1, 3))
    for seed, row in enumerate(seconds):
        index, ticks = seed % len(table), [time.process_time()]
        default_collate([peer_sample(table.path(index), seed, **clip)])
        ticks.append(time.process_time())
        batch = default_collate([ours[Draw(index, seed)]])
        ticks.append(time.process_time())
        data.on_after_batch_transfer(batch)
        row[:] = np.diff([*ticks, time.process_time()])
    peer, worker, colour = 1000 * seconds[1:].mean(0)  # the first sample warms up
    shape = "{frames} x {stride}, {size} px".format(**clip)
    print(f"| {name} | {shape} | {peer:.0f} ms | {worker:.1f} ms | {peer / worker:.1f}x | {colour:.1f} ms |")


def enlarge(source: Path, target: Path) -> None:
    with av.open(source) as small, av.open(target, "w") as large:
        stream = large.add_stream("libx264", rate=30, width=1280, height=720)
        for number, frame in enumerate(small.decode(video=0)):
            picture = av.VideoFrame.from_ndarray(frame.to_ndarray(width=1280, height=720), "yuv420p")
            picture.pts = number
            large.mux(stream.encode(picture))
        large.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=int, default=120)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "prednext-loader-benchmark"))
    args = parser.parse_args()
    os.environ["PREDNEXT_CACHE"] = str(args.scratch / "cache")
    torch.set_num_threads(1)
    torch.manual_seed(0)

    kinetics, large = args.data / "kinetics-sample/val", args.scratch / "720p"
    large.mkdir(parents=True, exist_ok=True)
    for source in kinetics.iterdir():
        if not (large / source.name).exists():
            enlarge(source, large / source.name)
    print(
        "| Files | Clip | decord + torchvision | Our worker | Ratio | Our colour, if on the CPU |\n" + "|---" * 6 + "|"
    )
    compare("UCF101", args.data / "ucf101-sample/UCF-101", UCF101_CLIP, args.samples)
    compare("Kinetics", kinetics, KINETICS_CLIP, args.samples // 2)
    compare("720p H.264", large, UCF101_CLIP, args.samples // 4)
    compare("720p H.264", large, KINETICS_CLIP, args.samples // 4)


if __name__ == "__main__":
    main()
