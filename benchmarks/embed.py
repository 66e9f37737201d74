"""`embed` beside SpikingJelly + decord on the same clips and weights, and a search among many videos.

python -m benchmarks.embed --videos DIR
"""

import shutil
import tempfile
import time
from copy import replace
from pathlib import Path

import decord
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.network_setup import build, common_arguments, load_clips, machine
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.search import Searcher
from prednext_lightning.video.sampling import ClipSettings, evaluation_steps

CLIP = ClipSettings(frames=16, stride=2, size=128)


class PeerVideos(Dataset):
    """Each video decoded once by decord, then resized and cropped by torchvision."""

    def __init__(self, paths: list[Path], clips: int) -> None:
        self.paths, self.clips = paths, clips
        steps = [v2.Resize(CLIP.size), v2.CenterCrop(CLIP.size), v2.ToDtype(torch.float32, scale=True)]
        self.prepare = v2.Compose([*steps, v2.Normalize([0.45] * 3, [0.225] * 3)])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        reader = decord.VideoReader(str(self.paths[index]), num_threads=1)
        wanted, places = np.unique(evaluation_steps(len(reader), CLIP, self.clips).T, return_inverse=True)
        frames = self.prepare(torch.from_numpy(reader.get_batch(wanted).asnumpy()).permute(0, 3, 1, 2))
        return frames[places.reshape(CLIP.frames, self.clips)].contiguous()


@torch.inference_mode()
def peer_embed(network: torch.nn.Module, paths: list[Path], clips: int, device: str) -> torch.Tensor:
    loader = DataLoader(PeerVideos(paths, clips), batch_size=None, num_workers=torch.get_num_threads() // 2)
    with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
        return torch.stack([network(video.to(device)).float().mean((0, 1)) for video in loader]).cpu()


def timed(call, *args, **kwargs):
    start = time.perf_counter()
    return call(*args, **kwargs), time.perf_counter() - start


def main() -> None:
    parser = common_arguments(__doc__)
    parser.add_argument("--count", type=int, default=10, help="videos to embed")
    parser.add_argument("--clips", type=int, default=10, help="clips of each")
    parser.add_argument("--gallery", type=int, default=240_000, help="videos to search among")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "videos").mkdir()
        everything = sorted(options.videos.rglob("*.avi"))
        chosen = everything[:: max(1, len(everything) // options.count)][: options.count]
        paths = sorted(Path(shutil.copy(path, folder / "videos")) for path in chosen)

        # Random weights with BatchNorm's statistics from real clips, so that the network fires as a trained one does.
        ours, peer, weights = build("ours"), build("jelly"), folder / "weights.pth"
        for layer in ours.modules():
            layer.momentum = 1.0
        with torch.no_grad():
            ours(load_clips(options.videos, CLIP.frames, 4, CLIP.size))
        torch.save(ours.state_dict(), weights)
        peer.network.load_state_dict(ours.state_dict())
        peer.to(options.device).eval()

        embed(weights, paths[0], folder / "warm.npz", clips=1, accelerator=options.device)
        peer_embed(peer, paths[:1], 1, options.device)
        theirs, peer_seconds = timed(peer_embed, peer, paths, options.clips, options.device)
        stored, seconds = timed(
            embed, weights, folder / "videos", folder / "x.npz", options.clips, accelerator=options.device
        )
        agreement = torch.cosine_similarity(theirs, torch.from_numpy(stored.features)).min()

        features = np.random.default_rng(0).random((options.gallery, 512), np.float32)
        names = np.array([f"/data/kinetics/train/{number:011}_000000_000010.mp4" for number in range(options.gallery)])
        with (folder / "many.npz").open("wb") as file:
            rows = {"ranges": stored.ranges[:1].repeat(len(names), 0), "contents": np.arange(len(names))}
            replace(stored, features=features, paths=names, **rows).write(file)
        searcher, loading = timed(Searcher, weights, folder / "many.npz", options.device)
        searches = [timed(searcher.search, path)[1] for path in paths[:5]]

    print(f"\n{machine(options.device)}; {len(paths)} videos, {options.clips} clips each")
    print(f"SpikingJelly + decord {peer_seconds / len(paths):.2f} s a video, embed {seconds / len(paths):.2f} s")
    print(f"{peer_seconds / seconds:.2f}x as fast; the least cosine between the two features is {agreement:.4f}")
    print(f"Among {options.gallery} videos: {loading:.2f} s to load, {np.median(searches):.2f} s a search (median)")


if __name__ == "__main__":
    main()
