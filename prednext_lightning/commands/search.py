"""`prednext search`: the embedded videos nearest to a query video."""

import json
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError
from prednext_lightning.formats.embeddings import Embeddings
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.metrics.neighbours import nearest, standardise_, video_feature
from prednext_lightning.running.inference import infer, open_files
from prednext_lightning.tasks.retrieval import Retrieval
from prednext_lightning.video.frame_folder import frames_among


class Match(NamedTuple):
    """A video that was found, and the cosine of its centred feature with the query's."""

    path: str
    similarity: float


class Searcher:
    """A model and an embedding file, loaded once for any number of queries."""

    def __init__(self, checkpoint: str | Path, embeddings: str | Path, accelerator: str = "auto") -> None:
        self._trainer = {"accelerator": accelerator, "devices": 1, "enable_progress_bar": False}
        stored = Embeddings.read(embeddings)
        if stored.weights != read_backbone(checkpoint).fingerprint():
            raise InputError(
                f"{embeddings} was made by other weights than those of {checkpoint}, so their features do not "
                "compare. Give the checkpoint that made it, or run `prednext embed` again."
            )
        self._model = Retrieval(pretrained=checkpoint)
        if stored.calibration is not None:
            self._model.convert_as_before(torch.from_numpy(stored.calibration))
        self._request = ClipRequest(test_clips=stored.clips, clip=stored.clip)
        self._paths = stored.paths
        gallery = torch.from_numpy(stored.features)
        # A lone video would vanish if it were centred on itself.
        self._centre = gallery.mean(dim=0) * (len(gallery) > 1)
        self._gallery = standardise_(gallery, self._centre)

    def search(self, query: str | Path, k: int = 10) -> list[Match]:
        """The `k` nearest videos, best first. The query is among them if it was embedded too."""
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        if Path(query).is_dir() and not frames_among([each.name for each in Path(query).iterdir()]):
            raise InputError(f"The query must be one video, and {query} is a folder.")
        data, width = open_files(Path(query), self._request.clip, num_workers=0), self._gallery.shape[1]
        found = infer(self._model, video_feature, width, data, self._request, **self._trainer)
        similarities, rows = nearest(standardise_(found.rows.clone(), self._centre), self._gallery, k)
        ranked = zip(rows[0].tolist(), similarities[0].tolist(), strict=True)
        return [Match(str(self._paths[row]), similarity) for row, similarity in ranked]


def search(
    checkpoint: str | Path,
    embeddings: Path,
    query: Path,
    k: int = 10,
    format: Literal["table", "json"] = "table",
    accelerator: str = "auto",
) -> list[Match]:
    """Print the embedded videos that are nearest to a query video.

    Args:
        checkpoint: The checkpoint that made the embeddings, or its export.
        embeddings: A file from `prednext embed`.
        query: A video.
        k: How many videos to list.
        format: How to print them.
        accelerator: As Lightning's: "cpu", "gpu" or "auto".
    """
    matches = Searcher(checkpoint, embeddings, accelerator).search(query, k)
    if format == "json":
        print(json.dumps([{"rank": rank, **match._asdict()} for rank, match in enumerate(matches, 1)], indent=2))
    else:
        print("rank  similarity  path")
        for rank, (path, similarity) in enumerate(matches, 1):
            print(f"{rank:>4}  {similarity:>10.4f}  {path if path.isprintable() else ascii(path)}")
    return matches
