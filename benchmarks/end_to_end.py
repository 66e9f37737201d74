"""From files to the optimiser's step: SimCLR with PredNext under our Trainer, beside the stack that users assemble.

That stack is SpikingJelly's network, lightly's heads and losses, and decord with torchvision, in a bare loop. Each side
runs alone, with the same number of loader workers, and twice, in turns.
"""

import statistics
import tempfile
from collections.abc import Iterator
from typing import Any

import torch
from lightly.loss import NegativeCosineSimilarity, NTXentLoss
from lightly.models.modules import SimCLRProjectionHead, SimSiamPredictionHead
from lightning.pytorch import Callback
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks import in_turns
from benchmarks import network_setup as setup
from benchmarks.loader import PeerSamples
from prednext_lightning import PredNext, SimCLR, Trainer, VideoFolder
from prednext_lightning.data.workers import default_workers


class PeerModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.projector = setup.build("jelly"), SimCLRProjectionHead(512, 2048, 256)
        self.step_head, self.clip_head = (SimSiamPredictionHead(256, 512, 256) for _ in range(2))
        self.contrast, self.cosine = NTXentLoss(0.5), NegativeCosineSimilarity(dim=-1)

    def encode(self, clips: Tensor) -> Tensor:
        features = self.backbone(clips.transpose(0, 1).contiguous())
        return self.projector(features.flatten(0, 1)).unflatten(0, features.shape[:2])

    def forward(self, windows: list[Tensor]) -> Tensor:
        halves = [window.chunk(2, dim=1) for window in windows]
        with torch.no_grad():
            futures = [self.encode(later).mean(0) for _, later in halves]
        z = [self.encode(clips) for clips, _ in halves]
        prediction = sum(
            self.cosine(self.step_head(z[i][:-1].flatten(0, 1)), z[j][1:].flatten(0, 1).detach())
            + self.cosine(self.clip_head(z[i].mean(0)), futures[j])
            for i, j in ((0, 1), (1, 0))
        )
        return (self.contrast(z[0].mean(0), z[1].mean(0)) + prediction / 4) / 2


class Clock(Callback):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, *arguments: Any) -> None:
        self.ends.append(in_turns.now())


def our_step_ends(data: VideoFolder, steps: int, device: str) -> list[float]:
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        options = {"accelerator": device, "devices": 1, "enable_model_summary": False}
        Trainer(default_root_dir=folder, max_steps=steps, callbacks=[clock], **options).fit(
            SimCLR(auxiliary=PredNext()), data
        )
    return clock.ends


def peer_step_ends(data: VideoFolder, steps: int, device: str) -> Iterator[float]:
    table, clip = data.table("train"), {name: data.clip[name] for name in ("frames", "stride", "size")}
    paths = [table.path(n % len(table)) for n in range(steps * data.batch_size)]
    options = {"shuffle": True, "num_workers": data.num_workers, "pin_memory": device == "cuda"}
    model = PeerModel().to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=1e-6)
    for windows in DataLoader(PeerSamples(paths, **clip), data.batch_size, **options):
        windows = [each.to(device, non_blocking=True) for each in windows]
        with setup.mixed_precision(windows[0]):
            loss = model(windows)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield in_turns.now()


def main() -> None:
    parser = setup.common_arguments(__doc__)
    parser.add_argument("--workers", type=int, help="loader processes; unset, our default for the device")
    # Workers load ahead during the warm-up, so with them it takes many steps to see the steady rate.
    parser.set_defaults(repeats=100 if torch.cuda.is_available() else 2)
    args = parser.parse_args()
    workers = default_workers(1, args.device == "cpu") if args.workers is None else args.workers
    steps = 1 + args.repeats
    clip = {"frames": args.frames, "size": args.size, "clips_per_video": steps * args.batch}
    data = VideoFolder(args.videos, holdout=0, batch_size=args.batch, num_workers=workers, **clip)
    seconds: dict[Any, list[float]] = {our_step_ends: [], peer_step_ends: []}
    for side in [*seconds] * 2:
        ends = list(side(data, steps, args.device))
        seconds[side].append((ends[-1] - ends[0]) / args.repeats)
    name = f"{setup.machine(args.device)}; T = {args.frames}, {args.size} px, batch {args.batch}, {workers} workers"
    in_turns.report(name, *map(statistics.fmean, seconds.values()), peer="the usual stack")


if __name__ == "__main__":
    main()
