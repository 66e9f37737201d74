"""CPU time per training sample: our worker beside one that runs decord + torchvision v2, on the same files.

    python -m benchmarks.loader DATA

DATA holds `ucf101-sample/UCF-101` and `kinetics-sample/val`. The 720p files are those Kinetics clips, enlarged and
encoded by x264 at its defaults. A sample is two views of a clip and its next clip.
"""

import argparse
import cProfile
import os
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

import av
import decord
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from prednext_lightning.data import ClipRequest, VideoFolder

BATCH_SIZE = 16
UCF101_CLIP = {"frames": 16, "stride": 2, "size": 128}
KINETICS_CLIP = {"frames": 8, "stride": 8, "size": 112}


class PeerSamples(Dataset):
    """The usual loader: decord reads the window once, and torchvision augments it for each view in uint8."""

    def __init__(self, paths: list[str], frames: int, stride: int, size: int) -> None:
        self.paths, self.window = paths, stride * np.arange(2 * frames)
        self.augment = v2.Compose(
            [
                v2.RandomResizedCrop(size, (0.2, 0.766), (0.75, 1.3333)),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(0.6, 0.6, 0.6, 0.1)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.45] * 3, [0.225] * 3),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        reader = decord.VideoReader(self.paths[index], num_threads=1)  # each worker has one core
        start = np.random.default_rng(index).integers(max(len(reader) - self.window[-1], 1))
        clip = torch.from_numpy(reader.get_batch(np.minimum(start + self.window, len(reader) - 1)).asnumpy())
        return [self.augment(clip.permute(0, 3, 1, 2)) for _ in range(2)]


def worker_milliseconds(make_loader: Callable[[], DataLoader]) -> float:
    """CPU time per sample, user and system, of a loader's worker process over one epoch."""
    before, loader = resource.getrusage(resource.RUSAGE_CHILDREN), make_loader()
    samples = sum(BATCH_SIZE for _ in loader)
    del loader  # a worker's time is counted once it has ended
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / samples


def decoder_milliseconds(data: VideoFolder) -> float:
    """The time that the same samples spend inside FFmpeg's decoder, on pictures that the wanted ones need."""
    profile, loader = cProfile.Profile(), data.train_dataloader()
    batches = list(loader.batch_sampler)
    for draws in batches:
        profile.runcall(loader.dataset.__getitems__, draws)
    seconds = sum(row.totaltime for row in profile.getstats() if "'decode' of 'av." in str(row.code))
    return 1000 * seconds / (BATCH_SIZE * len(batches))


def compare(name: str, folder: Path, clip: dict[str, int], repeats: int) -> None:
    data = VideoFolder(folder, holdout=0, batch_size=BATCH_SIZE, num_workers=1, clips_per_video=repeats, **clip)
    data.setup("fit", ClipRequest(views=2, colour=True, next_clip_gap=0))
    table = data.table("train")
    peer_samples = PeerSamples([table.path(index) for index in range(len(table))] * repeats, **clip)
    peer = worker_milliseconds(lambda: DataLoader(peer_samples, BATCH_SIZE, num_workers=1, drop_last=True))
    ours, decoder = worker_milliseconds(data.train_dataloader), decoder_milliseconds(data)
    shape = "{frames} frames, stride {stride}, {size} px".format(**clip)
    print(f"| {name} | {shape} | {peer:.0f} ms | {ours:.1f} ms | {decoder:.1f} ms | {peer / ours:.1f}x |", flush=True)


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
    print("| Files | Clip | decord + torchvision | Ours | Of that, the decoder | Ratio |")
    print("|---" * 6 + "|")
    compare("UCF101", args.data / "ucf101-sample/UCF-101", UCF101_CLIP, repeats=10)
    compare("Kinetics", kinetics, KINETICS_CLIP, repeats=22)
    compare("720p H.264", large, UCF101_CLIP, repeats=11)
    compare("720p H.264", large, KINETICS_CLIP, repeats=11)


if __name__ == "__main__":
    main()
