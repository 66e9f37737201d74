"""Twenty test videos joined into one file: a timeline beside the videos' own classes, a search for each, and memory."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from prednext_lightning import UCF101
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.predict import predict
from prednext_lightning.commands.search import Searcher
from prednext_lightning.video.sampling import evenly

RATE = 25


def join(paths: list[str], out: Path) -> np.ndarray:
    """Encode the videos as one MPEG-TS file. Returns the second at which each starts, and the last ends."""
    counts = []
    with av.open(str(out), "w") as joined:
        stream = joined.add_stream("libx264", RATE, {"crf": "18", "preset": "veryfast"}, width=160, height=120)
        for path in paths:
            with av.open(path) as video:
                frames = [frame.reformat(160, 120) for frame in video.decode(video=0)]
            for number, frame in enumerate(frames, sum(counts)):
                frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, RATE), 0
                joined.mux(stream.encode(frame))
            counts.append(len(frames))
        joined.mux(stream.encode())
    return np.cumsum([0, *counts]) / RATE


def peak_memory(checkpoint: str, video: Path) -> str:
    command = [sys.executable, "-m", "prednext_lightning", "predict", checkpoint, video, "--timeline", "--out"]
    start = time.perf_counter()
    child = subprocess.Popen([*command, video.with_suffix(".csv")], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return f"{usage.ru_maxrss / 1024:.0f} MiB, {time.perf_counter() - start:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="fine-tuned on that data")
    parser.add_argument("--root", type=Path, required=True, help="UCF101, or some of its classes")
    parser.add_argument("--keep", type=Path, help="a folder for the joined file and its timeline")
    args = parser.parse_args()
    entries = UCF101(args.root).catalogue().splits["test"]
    chosen = [entries[place] for place in np.random.default_rng(0).permutation(evenly(len(entries), 20))]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(exist_ok=True)
        edges = join([each.path for each in chosen], video := folder / "joined.ts")
        # First, since a child's peak counts its parent's memory at the start.
        for name, repeats in ("short", 1), ("long", int(3600 / edges[-1]) + 1):
            (path := Path(scratch, f"{name}.ts")).write_bytes(video.read_bytes() * repeats)
            print(f"A timeline of {repeats * edges[-1] / 60:.1f} minutes: {peak_memory(args.checkpoint, path)}")

        (listed := Path(scratch, "videos.csv")).write_text("\n".join(["path", *(each.path for each in chosen)]))
        own = predict(args.checkpoint, listed, Path(scratch, "own.csv"))
        right = np.array([found.classes[0] == each.label for found, each in zip(own, chosen, strict=True)])
        segments = predict(args.checkpoint, video, folder / "segments.csv", timeline=True)
        agreed = sum(
            max(0, min(found.end, end) - max(found.start, start))
            for each, start, end in zip(chosen, edges[:-1], edges[1:], strict=True)
            for found in segments
            if found.label == each.label
        )
        share = np.average(right, weights=np.diff(edges))
        print(f"\nThe videos alone: {right.sum()} of 20 right, {share:.1%} of the time")
        print(f"The timeline: {len(segments)} segments, right {agreed / edges[-1]:.1%} of the time")

        embed(args.checkpoint, video, stored := Path(scratch, "moments.npz"), window=1.0)
        searcher, errors, seconds = Searcher(args.checkpoint, stored), [], []
        for each, start in zip(chosen, edges, strict=False):
            began = time.perf_counter()
            (moment,) = searcher.search(each.path, 1, start=0.7, end=2.7)
            seconds.append(time.perf_counter() - began)
            errors.append(abs(moment.start - start - 0.7))
        found, delay = sum(error <= 1 for error in errors), statistics.median(seconds)
        print(f"Two seconds of each original: {found} of 20 found within 1 s, in a median of {delay:.2f} s a search")


if __name__ == "__main__":
    main()
