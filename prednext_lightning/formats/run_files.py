"""The names and formats of what a run's folder holds, for those who write it and those who read it."""

import csv
import io
from pathlib import Path

LAST = Path("checkpoints/last.ckpt")
METRICS = "metrics.csv"
RESULTS = "results.json"
PREDICTIONS = "predictions.csv"
RESULTS_VERSION = 1
WORST_MISTAKES = 15  # in the results, and in a report


def logged_rows(path: Path) -> csv.DictReader[str]:
    """The whole rows of a `metrics.csv`. A run that is still going, or was killed, may end in half of one."""
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    return csv.DictReader(io.StringIO(text[: text.rfind("\n") + 1]))
