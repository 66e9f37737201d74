"""A run's own loggers. A resumed run continues them, and a failed write is kept for all ranks to stop on."""

import csv
import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only

from prednext_lightning.files import replacing
from prednext_lightning.formats.run_files import logged_rows


class DeferringLogger:
    """Only the first rank writes. Were it to raise alone, the others would wait for it."""

    failure: OSError | None = None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else error.__cause__  # Lightning wraps TensorBoard's.
            if not isinstance(cause, OSError):
                raise
            self.failure = cause


class Events(DeferringLogger, TensorBoardLogger):
    """TensorBoard events in `folder/tensorboard`, which hide an earlier start's from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        super().__init__(folder, "tensorboard", "", default_hp_metric=False, purge_step=first_step)

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        with self._writing():
            super().log_metrics(metrics, step)

    @rank_zero_only
    def save(self) -> None:
        with self._writing():
            self.experiment.flush()

    @rank_zero_only
    def finalize(self, status: str) -> None:
        with self._writing():
            super().finalize(status)


class MetricsCsv(DeferringLogger, Logger):
    """Appends each row at once. Earlier rows from `first_step` on are dropped, since the run repeats those steps.

    Lightning's own CSV logger would delete them all.
    """

    name = version = ""

    def __init__(self, path: Path, first_step: int) -> None:
        super().__init__()
        self.path = path
        self.first_step: int | None = first_step
        self._columns = ["step", "epoch"]

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's config holds them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        row = {"step": step, **metrics}
        with self._writing():
            if self.first_step is not None or not row.keys() <= set(self._columns):
                self._rewrite(list(row))
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns).writerow(row)

    def _rewrite(self, columns: list[str]) -> None:
        reader = logged_rows(self.path)
        rows = [row for row in reader if self.first_step is None or int(row["step"] or 0) < self.first_step]
        self.first_step = None
        self._columns = list(dict.fromkeys([*self._columns, *(reader.fieldnames or ()), *columns]))
        with replacing(self.path) as file:
            table = io.StringIO()
            writer = csv.DictWriter(table, self._columns)
            writer.writeheader()
            writer.writerows(rows)
            file.write(table.getvalue().encode())
