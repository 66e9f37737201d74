"""`prednext search`: the embedded videos, or moments in them, nearest to a query."""

import json
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from prednext_lightning import specs
from prednext_lightning.backbones.conversion import convert_as_before
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.query import query_clips
from prednext_lightning.errors import InputError
from prednext_lightning.formats.embeddings import Embeddings
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.jit.choice import half_precision
from prednext_lightning.metrics.neighbours import nearest, standardise_, video_feature
from prednext_lightning.video.frame_folder import frames_among

_FILES_APART = 1e8  # seconds


class Match(NamedTuple):
    """A video that was found, and the cosine of its centred feature with the query's."""

    path: str
    similarity: float


class Moment(NamedTuple):
    """Likewise a stretch of a video, in seconds. An `end` of None is the file's."""

    path: str
    similarity: float
    start: float
    end: float | None


class Searcher:
    """A model and an embedding file, loaded once for any number of queries."""

    def __init__(self, checkpoint: str | Path, embeddings: str | Path, accelerator: str = "auto") -> None:
        self._device = torch.device(_device(accelerator))
        stored = Embeddings.read(embeddings)
        if stored.weights != (saved := read_backbone(checkpoint)).fingerprint():
            raise InputError(
                f"{embeddings} was made by other weights than those of {checkpoint}, so their features do not "
                "compare. Give the checkpoint that made it, or run `prednext embed` again."
            )
        saved.load_into(backbone := specs.build(saved.spec))
        if stored.calibration is not None:
            convert_as_before(backbone, torch.from_numpy(stored.calibration))
        self._backbone, self._clip, self._clips = backbone.to(self._device).eval(), stored.clip, stored.clips
        self._paths, self._ranges, self._window = stored.paths, stored.ranges, stored.window
        self._has_times = bool((stored.ranges != [0, math.inf]).any())
        # All files on one axis of time, far apart.
        places = (
            _FILES_APART * np.unique(self._paths, return_inverse=True)[1] + self._ranges[:, 0]
            if self._has_times
            else np.zeros(0)
        )
        self._places, self._order = places, places.argsort(kind="stable")
        gallery = torch.from_numpy(stored.features)
        # A lone video would vanish if it were centred on itself.
        self._centre = gallery.mean(dim=0) * (len(gallery) > 1)
        self._gallery = standardise_(gallery, self._centre)

    def search(self, query: str | Path, k: int = 10, start: float = 0.0, end: float | None = None) -> list[Any]:
        """The `k` nearest to the query from `start` to `end` seconds, best first. It is among them if it was embedded.

        Each is a `Match`, or a `Moment` where the file holds stretches. No two moments overlap.
        """
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        if not 0 <= start < (end := math.inf if end is None else end):
            raise InputError(f"start and end must be seconds with 0 <= start < end, not {start} and {end}.")
        if Path(query).is_dir() and not frames_among([each.name for each in Path(query).iterdir()]):
            raise InputError(f"The query must be one video, and {query} is a folder.")
        if not (path := Path(query).expanduser().absolute()).exists():
            raise InputError(f"There is no file or folder at {query}.")
        batches = query_clips(Entry(str(path), start=start, end=end), self._clip, self._clips, self._window)
        features, starts = zip(*((self._features(clips), own) for clips, own in batches), strict=True)
        queries = standardise_(torch.cat(features), self._centre)
        if self._has_times:
            return self._moments(queries, np.concatenate(starts) - starts[0][0], k)
        similarities, rows = nearest(queries, self._gallery, k)
        ranked = zip(rows[0].tolist(), similarities[0].tolist(), strict=True)
        return [Match(str(self._paths[row]), similarity) for row, similarity in ranked]

    @torch.no_grad()
    def _features(self, clips: torch.Tensor) -> torch.Tensor:
        # In `embed`'s precision, since rounding moves spikes.
        half = half_precision(self._device)
        with torch.autocast(self._device.type, half, enabled=half is not None):
            features = self._backbone(clips.flatten(1, 2).to(self._device))
        return video_feature(features.float().unflatten(1, clips.shape[1:3])).cpu()

    def _moments(self, queries: torch.Tensor, delays: np.ndarray, k: int) -> list[Moment]:
        """Each of the query's windows is compared with the stored one that comes as long after a moment's start."""
        in_order, scores = self._places[self._order], torch.zeros(len(self._gallery))
        borders = (in_order[1:] + in_order[:-1]) / 2
        for query, delay in zip(queries, delays, strict=True):
            lasts = self._order[borders.searchsorted(self._places + delay)] if delay else np.arange(len(scores))
            scores += (self._gallery @ query)[lasts] / len(queries)
        moments: list[Moment] = []
        for row in scores.argsort(descending=True, stable=True).numpy():
            path, start, end = str(self._paths[row]), float(self._ranges[row, 0]), float(self._ranges[lasts[row], 1])
            if not any(each.path == path and each.start < end and start < (each.end or math.inf) for each in moments):
                moments.append(Moment(path, float(scores[row]), start, None if math.isinf(end) else end))
                if len(moments) == k:
                    break
        return moments


def _device(accelerator: str) -> str:
    if accelerator == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if accelerator == "cpu" or (accelerator in ("gpu", "cuda") and torch.cuda.is_available()):
        return accelerator.replace("gpu", "cuda")
    raise InputError(f"accelerator must be auto, cpu, or gpu where there is one, not {accelerator!r}.")


def search(
    checkpoint: str | Path,
    embeddings: Path,
    query: Path,
    k: int = 10,
    format: Literal["table", "json"] = "table",
    accelerator: str = "auto",
    start: float = 0.0,
    end: float | None = None,
) -> list[Any]:
    """Print the embedded videos, or the moments in them, that are nearest to a query video.

    Args:
        checkpoint: The checkpoint that made the embeddings, or its export.
        embeddings: A file from `prednext embed`.
        query: A video.
        k: How many videos to list.
        format: How to print them.
        accelerator: "cpu", "gpu" or "auto".
        start: Where in the video the query starts, in seconds.
        end: Where it ends.
    """
    matches = Searcher(checkpoint, embeddings, accelerator).search(query, k, start, end)
    if format == "json":
        print(json.dumps([{"rank": rank, **match._asdict()} for rank, match in enumerate(matches, 1)], indent=2))
    else:
        print("rank  similarity  " + "    start       end  " * isinstance(matches[0], Moment) + "path")
        for rank, (path, similarity, *times) in enumerate(matches, 1):
            when = "".join(" " * 10 if each is None else f"{each:>9.2f} " for each in times) + " " * bool(times)
            print(f"{rank:>4}  {similarity:>10.4f}  {when}{path if path.isprintable() else ascii(path)}")
    return matches
