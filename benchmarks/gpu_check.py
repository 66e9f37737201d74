"""`make gpu-check`: the doctor and the GPU tests, two ranks if there are two GPUs, and then the benchmarks."""

import argparse
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from prednext_lightning.data.synthetic import write_video
from prednext_lightning.data.workers import usable_cores

TESTS = "tests/gpu tests/neurons/test_fused.py tests/neurons/test_operators.py tests/video/test_augmentation.py"


def run(command: str) -> tuple[bool, str]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *shlex.split(command)], capture_output=True, text=True)
    # Progress bars redraw their line.
    lines = (line.rstrip() for line in (done.stdout + done.stderr * bool(done.returncode)).splitlines())
    output = "\n".join(line for line in lines if line and "it/s" not in line and "?, ?" not in line)
    return (
        not done.returncode,
        f"$ python -m {command}\n{output}\n[status {done.returncode}, {time.perf_counter() - start:.0f} s]\n",
    )


def write_videos(folder: Path) -> Path:
    """Drifting texture, at UCF101's size and length."""
    for seed in range(8):
        texture = np.random.default_rng(seed).integers(256, size=(30, 40, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        write_video(folder / f"{seed}.mp4", np.stack([np.roll(texture, frame, seed % 2) for frame in range(180)]))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, help="any folder of videos; unset, some are generated")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.txt"))
    args = parser.parse_args()
    if not torch.cuda.device_count():
        raise SystemExit("torch finds no GPU. `prednext doctor` checks the rest.")
    args.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, args.out.open("a", encoding="utf-8") as file:
        videos = shlex.quote(str(args.videos or write_videos(Path(scratch, "videos"))))
        # These mostly compile, so they run side by side. What is timed runs alone afterwards, with warm caches.
        together = [
            "prednext_lightning doctor",
            f"pytest -q --tb=short -n {max(1, usable_cores() // 2)} {TESTS} -k 'cuda or gpu'",
            f"benchmarks.network --videos {videos} --parts check",
        ]
        alone = [f"benchmarks.network --videos {videos} --parts train inference memory pretraining"]
        alone += [f"benchmarks.neuron --videos {videos}", f"benchmarks.end_to_end --videos {videos}"]
        if torch.cuda.device_count() > 1:
            alone.append(
                "prednext_lightning fit --model SimSiam --model.auxiliary PredNext --data VideoFolder "
                f"--data.root {videos} --data.batch_size 16 --data.clips_per_video 40 --trainer.devices 2 "
                f"--trainer.max_steps 20 --trainer.default_root_dir {shlex.quote(scratch)}/ranks"
            )
        failed = 0
        with ThreadPoolExecutor() as threads:
            for results in threads.map(run, together), map(run, alone):
                for passed, text in results:
                    failed += not passed
                    for stream in sys.stdout, file:
                        print(text, file=stream, flush=True)
    print(f"{failed} of the {len(together + alone)} parts failed. The results are in {args.out}.")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
