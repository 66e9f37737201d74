"""`predictions.csv`: what a test took each video for."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from prednext_lightning.errors import printable
from prednext_lightning.files import as_csv, time_columns, write_keeping_earlier
from prednext_lightning.formats.run_files import PREDICTIONS, WORST_MISTAKES
from prednext_lightning.tasks.task import Guesses


def write_guesses(folder: Path, guesses: Guesses, data: Any) -> dict[str, Any]:
    """Write the file, and return what `results.json` keeps of it for a report."""
    table, (index, labels, confidences) = data.table("test"), (each.tolist() for each in guesses)
    paths, (names, times) = list(map(table.path, index)), time_columns(table.ranges[index])
    pairs = [
        (data.classes[truth], data.classes[guess]) for truth, guess in zip(table.labels[index], labels, strict=True)
    ]
    rows = (
        [path, *own, *pair, round(share, 6)]
        for path, own, pair, share in zip(paths, times, pairs, confidences, strict=True)
    )
    write_keeping_earlier(folder / PREDICTIONS, as_csv([["path", *names, "truth", "guess", "confidence"], *rows]))

    def mistake(row: int) -> dict[str, Any]:
        top = data.root if data.root.is_dir() else data.root.parent
        path = printable(os.path.relpath(paths[row], top)) + (f" at {times[row][0]:g} s" if names else "")
        return {"path": path, "truth": pairs[row][0], "guess": pairs[row][1], "confidence": confidences[row]}

    wrong = [row for row in np.argsort(np.negative(confidences), kind="stable") if pairs[row][0] != pairs[row][1]]
    confusion = [[*pair, count] for pair, count in sorted(Counter(pairs).items())]
    return {"confusion": confusion, "worst": list(map(mistake, wrong[:WORST_MISTAKES]))}
