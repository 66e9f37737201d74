"""An epoch of event recordings per CPU second, beside SpikingJelly from the raw files and from its stored frames."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from spikingjelly.datasets import utils as jelly
from torch import Tensor
from torch.utils.data import default_collate

from prednext_lightning import NMNIST, DVSGesture
from prednext_lightning.data import ClipRequest, EventDataModule
from tests.events import files

GESTURES, EVENTS_IN_A_GESTURE = 12, 360_000  # about as in DVS Gesture


def write_gestures(root: Path) -> Path:
    """One trial of random events, in DVS Gesture's layout."""
    events = files.random_events(GESTURES * EVENTS_IN_A_GESTURE, side=128, step=36)
    files.write(root / "user01_led.aedat", events, files.aedat3)
    rows = (f"{1 + n % 11},{part[0, 0]},{part[-1, 0]}\n" for n, part in enumerate(np.split(events, GESTURES)))
    (root / "user01_led_labels.csv").write_text("class,startTime_usec,endTime_usec\n" + "".join(rows))
    for split in "train", "test":
        (root / f"trials_to_{split}.txt").write_text("user01_led.aedat\n")
    return root


def raw_events(data: EventDataModule) -> Iterator[dict[str, np.ndarray]]:
    """Each training sample by SpikingJelly's readers, which read each file once."""
    last, events = None, {}
    for entry in data.catalogue().splits["train"]:
        if entry.path.endswith(".bin"):
            yield jelly.load_ATIS_bin(entry.path)
            continue
        if entry.path != last:
            last, events = entry.path, jelly.load_aedat_v3(entry.path)
        inside = (events["t"] >= round(1e6 * entry.start)) & (events["t"] < round(1e6 * entry.end))
        yield {key: values[inside] for key, values in events.items()}


def compare(name: str, data: EventDataModule, scratch: Path, repeats: int) -> None:
    data.setup("fit", ClipRequest(labelled=True))
    split_by, side = {"time": "time", "count": "number"}[data.clip["split_by"]], data.clip["size"]

    def integrated() -> Iterator[np.ndarray]:
        for events in raw_events(data):
            yield jelly.integrate_events_by_fixed_frames_number(events, split_by, data.clip["frames"], side, side)

    def batches(frames: Iterable[np.ndarray]) -> Iterator[Tensor]:
        return map(default_collate, batched(frames, data.batch_size, strict=False))

    def ours(loader: Iterable[dict]) -> Iterator[Tensor]:
        for batch in map(data.on_after_batch_transfer, loader):
            yield (batch["views"][0] if "views" in batch else batch["clips"][:, :, 0]).transpose(0, 1)

    stored = []
    for number, frames in enumerate(integrated()):
        jelly.np_savez(path := scratch / f"{number}.npz", frames=frames)
        stored.append(path)
    training, plain = data.train_dataloader(), data.split_dataloader("train")
    epochs: dict[str, Callable[[], Iterable[Tensor]]] = {
        "SpikingJelly, from raw files": lambda: batches(each.astype(np.float32) for each in integrated()),
        "SpikingJelly, stored frames": lambda: batches(map(jelly.load_npz_frames, stored)),
        "ours, the same frames": lambda: ours(plain),
        "ours, augmented": lambda: ours(training),
    }
    assert all(map(torch.equal, batches(map(jelly.load_npz_frames, stored)), ours(plain), strict=True))
    times: dict[str, list[float]] = {side: [] for side in epochs}
    for _ in range(repeats):
        for each, epoch in epochs.items():
            start = time.process_time()
            samples = sum(map(len, epoch()))
            times[each].append((time.process_time() - start) / samples)
    raw, preprocessed, *_ = seconds = [statistics.median(each) for each in times.values()]
    print(f"\n{name}, {len(stored)} samples; the frames are equal")
    for each, own in zip(times, seconds, strict=True):
        print(f"  {each:30}{1000 * own:9.3f} ms a sample{raw / own:8.1f}× raw{preprocessed / own:7.1f}× stored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nmnist", type=Path, required=True, help="N-MNIST, or a part of it")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)  # as in a loader's worker
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for split_by in "time", "count":
            data = NMNIST(args.nmnist, split_by=split_by, num_workers=0)
            compare(f"N-MNIST by {split_by}", data, scratch, args.repeats)
        data = DVSGesture(write_gestures(scratch / "gestures"), batch_size=4, num_workers=0)
        compare("Generated gestures", data, scratch, args.repeats)


if __name__ == "__main__":
    main()
