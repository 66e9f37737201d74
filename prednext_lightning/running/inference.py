"""Runs a model over a user's videos, images or events, on Lightning's predict loop and so on any number of ranks."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from lightning.pytorch import LightningModule
from numpy.typing import NDArray
from torch import Tensor

from prednext_lightning.data.request import ClipRequest, EvalBatch, Sample
from prednext_lightning.data.sets.every_file import EveryFile, EveryImage, EveryRecording, EveryVideo
from prednext_lightning.errors import InputError, VideoError
from prednext_lightning.formats.checkpoints import medium_of
from prednext_lightning.metrics.neighbours import FeatureBank
from prednext_lightning.running.trainer import Trainer
from prednext_lightning.tasks.task import Task

_KINDS: dict[str, Any] = {kind.medium.plural: kind for kind in (EveryVideo, EveryImage, EveryRecording)}


class Inferred(NamedTuple):
    """One row for each video, or stretch of one, that could be read."""

    paths: list[str]
    rows: Tensor
    left_out: list[str]
    clip: dict[str, Any]
    ranges: NDArray[np.float64]
    contents: NDArray[np.int64]


class Progress(Protocol):
    """Keeps rows from one run to the next, by their place in the data's table."""

    def known(self) -> Mapping[int, NDArray[np.float32]]: ...

    def add(self, index: Sequence[int], rows: Tensor) -> None: ...


def open_files(path: Path, clip: Mapping[str, Any] | None, window: float | None = None, **options: Any) -> EveryFile:
    """The data module of a file, a folder or a list: of the medium that a model's `clip` settings are for."""
    if not Path(path).expanduser().exists():
        raise InputError(f"There is no file or folder at {path}.")
    if window is not None and not 0.01 <= window <= 1e6:
        raise InputError(f"window must be from 0.01 to 1,000,000 seconds, not {window}.")
    with own_options():
        data = _KINDS[medium_of(clip)](os.path.abspath(Path(path).expanduser()), **options)  # noqa: PTH100
    data.window = window
    return data


@contextmanager
def own_options() -> Iterator[None]:
    """Within it, errors name no option under `--data`, which these commands do not have."""
    try:
        yield
    except VideoError:
        raise
    except InputError as error:
        message = str(error).replace(" Check --data.root.", "")
        raise InputError(message.replace("--data.", "--")) from None


def infer(
    model: Task,
    row: Callable[[Tensor], Tensor],
    width: int,
    data: EveryFile,
    request: ClipRequest,
    progress: Progress | None = None,
    **trainer: Any,
) -> Inferred:
    """`row` of each video's `clip_features`, in the order in which the videos are listed. Every rank gets them all."""
    module = _Rows(model, row, width, data, request, progress)
    runner = Trainer(logger=False, enable_checkpointing=False, monitors=False, **trainer)
    with own_options():
        runner.predict(module, datamodule=data, return_predictions=False)
    table, read = data.table("test"), module.is_read.nonzero().flatten().tolist()
    if not read:
        raise InputError(f"No file of {data.root} could be read.")
    failed = map(table.path, (~module.is_read).nonzero().flatten().tolist())
    left_out = list(dict.fromkeys([*(path for path, _ in table.left_out), *failed]))
    rows = module.rows if len(read) == len(table) else module.rows[read]
    return Inferred(list(map(table.path, read)), rows, left_out, data.clip, table.ranges[read], table.contents[read])


class _Rows(LightningModule):
    def __init__(
        self, model: Task, row: Callable[[Tensor], Tensor], width: int, data: EveryFile, request: ClipRequest,
        progress: Progress | None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.model, self.row, self.width = model, row, width
        self.data, self.request, self.progress = data, request, progress

    def clip_request(self, stage: str) -> ClipRequest:
        return self.request

    def calibrate(self, draw: Callable[[int], Sample]) -> None:
        self.model.calibrate(draw)

    def setup(self, stage: str) -> None:
        length, known = len(self.data.table("test")), self.progress.known() if self.progress else {}
        self.rows, self.is_read = torch.empty(length, self.width), torch.zeros(length, dtype=torch.bool)
        for index, row in known.items():
            self.rows.numpy()[index], self.is_read.numpy()[index] = row, True
        self.data.wanted = self._wanted = (~self.is_read).nonzero().flatten().tolist()

    def on_predict_start(self) -> None:
        self._places = torch.tensor(self._wanted, device=self.device)
        self._bank = FeatureBank(len(self._wanted), self.width, self.device, torch.float32)

    def predict_step(self, batch: EvalBatch, batch_idx: int) -> Tensor:
        rows, scored = self.row(self.model.clip_features(batch)), batch["scored"]
        self._bank.add(torch.searchsorted(self._places, batch["index"]), rows, batch["labels"], scored)
        if self.progress:
            self.progress.add(batch["index"][scored].tolist(), rows[scored])
        return rows

    def on_predict_end(self) -> None:
        rows, _, places = self._bank.finish()
        index = self._places[places].cpu()
        self.rows[index], self.is_read[index] = rows.cpu(), True
