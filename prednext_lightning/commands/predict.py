"""`prednext predict`: class names and probabilities for new videos."""

import logging
from pathlib import Path
from typing import NamedTuple

from prednext_lightning import distributed
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.errors import InputError
from prednext_lightning.files import refuse_overwrite, write_csv
from prednext_lightning.running.inference import infer, open_files
from prednext_lightning.tasks.finetune import Finetune

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    """A video's likeliest classes, best first."""

    path: str
    classes: list[str]
    probabilities: list[float]


def predict(
    checkpoint: Path,
    videos: Path,
    out: Path = Path("predictions.csv"),
    top: int = 5,
    batch_size: int = 32,
    num_workers: int | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    overwrite: bool = False,
) -> list[Prediction]:
    """Write each video's likeliest classes and their probabilities to a CSV file, as `test` would score them.

    Args:
        checkpoint: A fine-tuned checkpoint.
        videos: A video, or a folder whose videos are all labelled. Unreadable ones are named and left out.
            For a model that was trained on images or on events, they are those.
        out: The file to write.
        top: How many classes to list for each video.
        batch_size: Clips in a batch, over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        accelerator: As Lightning's: "cpu", "gpu" or "auto".
        devices: The number of ranks.
        overwrite: Replace `out` if it exists.
    """
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}.")
    refuse_overwrite(out := Path(out), overwrite)
    if Path(checkpoint).suffix == ".safetensors":
        raise InputError(f"{checkpoint} is a backbone with no head. Give the checkpoint of a Finetune run.")
    model = Finetune.load_from_checkpoint(checkpoint)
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
        header = ["path", *(f"{column}_{rank}" for rank in range(1, top + 1) for column in ("class", "probability"))]
        write_csv(out, [header, *map(_cells, predictions)])
        log.info(
            "Wrote %s: %d %s, without %d that could not be read.",
            out,
            len(predictions),
            data.medium.plural,
            len(found.left_out),
        )
    return predictions


def _cells(prediction: Prediction) -> list[str | float]:
    pairs = zip(prediction.classes, prediction.probabilities, strict=True)
    return [prediction.path, *(cell for name, share in pairs for cell in (name, round(share, 6)))]
