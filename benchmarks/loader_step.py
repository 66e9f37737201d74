"""The loader beside a pretraining step of SimCLR with PredNext: colour's share, and the best number of workers.

    python -m benchmarks.loader_step DATA

DATA holds `ucf101-sample/UCF-101`. It runs on a GPU if there is one.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from lightning.pytorch import Callback

from benchmarks.in_turns import now
from prednext_lightning import PredNext, SimCLR, Trainer, VideoFolder
from prednext_lightning.backbones import SEWResNet

WARM_UP = 2


class Clock(Callback):
    """Times the step itself, and the colour work before it."""

    def __init__(self, data: VideoFolder) -> None:
        self.colour, self.starts, self.ends = [], [], []
        self.prepare, data.on_after_batch_transfer = data.on_after_batch_transfer, self.timed_prepare

    def timed_prepare(self, *arguments: Any) -> Any:
        began, batch = now(), self.prepare(*arguments)
        self.colour.append(now() - began)
        return batch

    def on_train_batch_start(self, *arguments: Any) -> None:
        self.starts.append(now())

    def on_train_batch_end(self, *arguments: Any) -> None:
        self.ends.append(now())


def measure(root: Path, width: int, steps: int, workers: int, **clip: int) -> None:
    data = VideoFolder(root, holdout=0, clips_per_video=100, num_workers=workers, **clip)
    clock, model = Clock(data), SimCLR(backbone=SEWResNet(width=width), auxiliary=PredNext())
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
        Trainer(default_root_dir=folder, max_steps=WARM_UP + steps, devices=1, callbacks=[clock], **quiet).fit(
            model, data
        )
    step = median(end - start for start, end in zip(clock.starts[WARM_UP:], clock.ends[WARM_UP:], strict=True))
    colour, whole = median(clock.colour[WARM_UP:]), (clock.ends[-1] - clock.ends[WARM_UP - 1]) / steps
    print(
        f"width {width}, {clip}, {workers} workers: step {1000 * step:.0f} ms, colour {1000 * colour:.1f} ms "
        f"({colour / step:.1%}), with loading {1000 * whole:.0f} ms",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    root = parser.parse_args().data / "ucf101-sample/UCF-101"
    measure(root, width=64, steps=3, workers=0, frames=16, stride=2, size=128, batch_size=4)
    for workers in (0, 1, 2):
        measure(root, width=32, steps=8, workers=workers, frames=8, stride=4, size=64, batch_size=32)


if __name__ == "__main__":
    main()
