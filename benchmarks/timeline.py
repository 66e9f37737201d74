"""Twenty test videos joined into one file: a timeline beside the videos' own classes, a search for each, and memory."""

import argparse
import re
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
    """From the child's own record. Its `ru_maxrss` would start at this process's."""
    script = "from prednext_lightning.cli import main; main(); print(open('/proc/self/status').read())"
    words = ["predict", checkpoint, video, "--timeline", "--out", video.with_suffix(".csv")]
    start = time.perf_counter()
    printed = subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True, text=True).stdout
    return f"{int(re.findall(r'VmHWM:\s*(\d+)', printed)[0]) / 1024:.0f} MiB, {time.perf_counter() - start:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="fine-tuned on that data")
    parser.add_argument("--root", type=Path, required=True, help="UCF101, or some of its classes")
    parser.add_argument("--keep", type=Path, help="a folder for the joined file and its timeline")
    parser.add_argument("--search_with", nargs="*", default=[], help="other weights to search with too")
    args = parser.parse_args()
    entries = UCF101(args.root).catalogue().splits["test"]
    chosen = [entries[place] for place in np.random.default_rng(0).permutation(evenly(len(entries), 20))]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(exist_ok=True)
        edges = join([each.path for each in chosen], video := folder / "joined.ts")
        for name, repeats in ("short", 1), ("long", int(3600 / edges[-1]) + 1):
            (path := Path(scratch, f"{name}.ts")).write_bytes(video.read_bytes() * repeats)
            print(f"A timeline of {repeats * edges[-1] / 60:.1f} minutes: {peak_memory(args.checkpoint, path)}")

        stretches = list(zip(chosen, edges[:-1], edges[1:], strict=True))
        lists = {
            "The original videos": ["path", *(each.path for each in chosen)],
            "Their known stretches of the joined file": [
                "path,start,end",
                *(f"{video},{a},{z}" for _, a, z in stretches),
            ],
        }
        for name, lines in lists.items():
            (listed := Path(scratch, "list.csv")).write_text("\n".join(lines))
            own = predict(args.checkpoint, listed, Path(scratch, "own.csv"), overwrite=True)
            right = np.array([found.classes[0] == each.label for found, each in zip(own, chosen, strict=True)])
            print(f"{name}: {right.sum()} of 20 right, {np.average(right, weights=np.diff(edges)):.1%} of the time")
        segments = predict(args.checkpoint, video, folder / "segments.csv", timeline=True, overwrite=True)
        agreed = np.array([
            sum(max(0, min(x.end, end) - max(x.start, start)) for x in segments if x.label == each.label)
            for each, start, end in stretches
        ])  # fmt: skip
        mostly = (2 * agreed > np.diff(edges)).sum()
        print(f"The timeline: {mostly} of 20 mostly right, {agreed.sum() / edges[-1]:.1%} of the time")

        for weights in args.checkpoint, *args.search_with:
            embed(weights, video, stored := Path(scratch, "moments.npz"), window=2, overwrite=True)
            searcher, errors, seconds = Searcher(weights, stored), [], []
            for each, start, _ in stretches:
                began = time.perf_counter()
                (moment,) = searcher.search(each.path, 1, start=0.7, end=3.7)
                seconds.append(time.perf_counter() - began)
                errors.append(abs(moment.start - start - 0.7))
            found, delay = sum(error <= 1 for error in errors), statistics.median(seconds)
            print(f"Three seconds of each original, by {weights}: {found} of 20 within 1 s, in {delay:.2f} s a search")


if __name__ == "__main__":
    main()
