"""`prednext predict`: class names and probabilities for new videos, or when each class occurs in them."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

from prednext_lightning import distributed
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError, printable
from prednext_lightning.files import refuse_overwrite, time_columns, write_csv
from prednext_lightning.running.inference import infer, open_files
from prednext_lightning.running.timeline import Segment, segments
from prednext_lightning.tasks.finetune import Finetune

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """A video's likeliest classes, best first."""

    path: str
    classes: list[str]
    probabilities: list[float]


def predict(
    checkpoint: str | Path,
    videos: Path,
    out: Path = Path("predictions.csv"),
    top: int = 5,
    batch_size: int = 32,
    num_workers: int | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    overwrite: bool = False,
    timeline: bool = False,
    steadiness: float | None = None,
    window: float | None = None,
) -> list[Any]:
    """Write each video's likeliest classes and their probabilities to a CSV file, as `test` would score them.

    Args:
        checkpoint: A fine-tuned checkpoint, or its shared folder or hub name.
        videos: A video, a folder of them, or a CSV file of paths with any starts and ends. Unreadable ones are named
            and left out. For a model that was trained on images or on events, they are those. With --timeline, - is
            the standard input.
        out: The file to write.
        top: How many classes to list for each video.
        batch_size: Clips in a batch, over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        accelerator: As Lightning's: "cpu", "gpu" or "auto".
        devices: The number of ranks.
        overwrite: Replace `out` if it exists.
        timeline: Write when each class occurs, as segments, and a picture of them beside `out`.
        steadiness: What a change of class costs in a timeline, in seconds of full confidence. Unset, it is 0.5, or
            half a window of events if that is less.
        window: In a timeline of events, the seconds that one clip spans, if the model does not fix them.

    Returns:
        A `Prediction` for each row of the file, or with `timeline` a `Segment`.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    if not 0 <= (steadiness or 0) < math.inf:
        raise InputError(f"steadiness must be at least 0, not {steadiness}.")
    if (timeline and devices != 1) or (window is not None and not timeline):
        raise InputError("--timeline runs on one device, and --window needs it.")
    refuse_overwrite(out := Path(out), overwrite)
    if timeline:
        if out.suffix.lower() == ".png":
            raise InputError("--out names the CSV file. The picture is written beside it.")
        refuse_overwrite(out.with_suffix(".png"), overwrite)
    model = Finetune.load_from_checkpoint(checkpoint)
    if timeline:
        return _timeline(model, Path(videos), out, steadiness, window, accelerator)
    data = open_files(videos, model.provenance.clip, batch_size=batch_size, num_workers=num_workers)
    request = ClipRequest(test_clips=model.test_clips, clip=model.provenance.clip)
    found = infer(
        model, model.probabilities, len(model.classes), data, request, accelerator=accelerator, devices=devices
    )
    top = min(top, len(model.classes))
    probabilities, labels = (part[:, :top].tolist() for part in found.rows.sort(dim=1, descending=True, stable=True))
    predictions = [
        Prediction(path, [model.classes[label] for label in best], shares)
        for path, best, shares in zip(found.paths, labels, probabilities, strict=True)
    ]
    if distributed.rank() == 0:
        names, times = time_columns(found.ranges)
        header = [
            "path",
            *names,
            *(f"{each}_{rank}" for rank in range(1, top + 1) for each in ("class", "probability")),
        ]
        write_csv(out, [header, *map(_cells, predictions, times, strict=True)])
        counts = len(predictions), data.medium.plural, len(found.left_out)
        log.info("Wrote %s: %d %s, without %d that could not be read.", out, *counts)
    return predictions


def _cells(prediction: Prediction, times: list[Any]) -> list[str | float]:
    pairs = zip(prediction.classes, prediction.probabilities, strict=True)
    return [prediction.path, *times, *(cell for name, share in pairs for cell in (name, round(share, 6)))]


def _timeline(model: Finetune, videos: Path, out: Path, *settings: Any) -> list[Segment]:
    from prednext_lightning.report.timeline import draw_timelines  # Late, since matplotlib is slow to load.

    found: list[Segment] = []
    try:
        for each in segments(model, videos, *settings):
            found.append(each)
            line = f"{each.start:10.2f} {each.end:10.2f} {each.confidence:7.1%}  {each.label}  {Path(each.path).name}"
            print(line if line.isprintable() else ascii(printable(line))[1:-1], flush=True)
    finally:  # A live stream ends with Ctrl-C.
        if found:
            rows = (
                (path, f"{start:.4f}", f"{end:.4f}", label, round(share, 4)) for path, start, end, label, share in found
            )
            write_csv(out, [Segment._fields, *rows])
            note = draw_timelines(found, out.with_suffix(".png"))
            log.info("Wrote %s and %s: %d segments.%s", out, out.with_suffix(".png"), len(found), note)
    if not found:
        raise InputError(f"No file of {videos} could be read.")
    return found
