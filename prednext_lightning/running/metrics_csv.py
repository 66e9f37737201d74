"""A CSV logger that a resumed run continues. Lightning's own deletes the file."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from prednext_lightning.files import replacing


class MetricsCsv(Logger):
    """Appends each row at once. Earlier rows from `first_step` on are dropped, since the run repeats those steps."""

    def __init__(self, path: Path, first_step: int) -> None:
        super().__init__()
        self.path = path
        self.first_step: int | None = first_step
        self._columns = ["step", "epoch"]

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The run's config holds them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        row = {"step": step, **metrics}
        if self.first_step is not None or not row.keys() <= set(self._columns):
            self._rewrite(list(row))
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(row)

    def _rewrite(self, columns: list[str]) -> None:
        text = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        reader = csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))  # A killed run may leave half a row.
        rows = [row for row in reader if self.first_step is None or int(row["step"] or 0) < self.first_step]
        self.first_step = None
        self._columns = list(dict.fromkeys([*self._columns, *(reader.fieldnames or ()), *columns]))
        with replacing(self.path) as file:
            table = io.StringIO()
            writer = csv.DictWriter(table, self._columns)
            writer.writeheader()
            writer.writerows(rows)
            file.write(table.getvalue().encode())
