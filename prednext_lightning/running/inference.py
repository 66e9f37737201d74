"""Runs a model over a user's videos, images or events, on Lightning's predict loop and so on any number of ranks."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lightning.pytorch import LightningModule
from torch import Tensor

from prednext_lightning.data.media import medium_of
from prednext_lightning.data.request import ClipRequest, EvalBatch, Sample
from prednext_lightning.data.sets.every_file import EveryFile, EveryImage, EveryRecording, EveryVideo
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.neighbours import FeatureBank
from prednext_lightning.running.trainer import Trainer
from prednext_lightning.tasks.task import Task


class Inferred(NamedTuple):
    """One row for each video that could be read."""

    paths: list[str]
    rows: Tensor
    left_out: list[str]
    clip: dict[str, Any]


def open_files(path: Path, clip: Mapping[str, Any] | None, **options: Any) -> EveryFile:
    """The data module of a file or a folder: of the medium that a model's `clip` settings are for."""
    if not Path(path).expanduser().exists():
        raise InputError(f"There is no file or folder at {path}.")
    kinds: list[Any] = [EveryVideo, EveryImage, EveryRecording]
    try:
        return next(kind for kind in kinds if kind.medium is medium_of(clip))(path, **options)
    except InputError as error:
        raise InputError(str(error).replace("--data.", "--")) from None  # These commands have no such prefix.


def infer(
    model: Task, row: Callable[[Tensor], Tensor], width: int, data: EveryFile, request: ClipRequest, **trainer: Any
) -> Inferred:
    """`row` of each video's `clip_features`, in the order of the videos' paths. Every rank gets them all."""
    module = _Rows(model, row, width, request)
    runner = Trainer(logger=False, enable_checkpointing=False, monitors=False, **trainer)
    runner.predict(module, datamodule=data, return_predictions=False)
    table, read = data.table("test"), module.index.tolist()
    failed = [table.path(index) for index in sorted(set(range(len(table))) - set(read))]
    if not read:
        raise InputError(f"No file of {data.root} could be read.")
    left_out = [path for path, _ in table.left_out] + failed
    return Inferred([table.path(index) for index in read], module.rows, left_out, data.clip)


class _Rows(LightningModule):
    def __init__(self, model: Task, row: Callable[[Tensor], Tensor], width: int, request: ClipRequest) -> None:
        super().__init__()
        self.model, self.row, self.width, self.request = model, row, width, request

    def clip_request(self, stage: str) -> ClipRequest:
        return self.request

    def calibrate(self, draw: Callable[[int], Sample]) -> None:
        self.model.calibrate(draw)

    def on_predict_start(self) -> None:
        loader: Any = self.trainer.predict_dataloaders
        self._bank = FeatureBank(len(loader.dataset), self.width, self.device, self.dtype)

    def predict_step(self, batch: EvalBatch, batch_idx: int) -> Tensor:
        rows = self.row(self.model.clip_features(batch))
        self._bank.add(batch["index"], rows, batch["labels"], batch["scored"])
        return rows

    def on_predict_end(self) -> None:
        rows, _, self.index = self._bank.finish()
        self.rows = rows.cpu()
