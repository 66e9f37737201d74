"""`prednext embed`: one feature per video."""

import logging
from pathlib import Path

import numpy as np

from prednext_lightning import distributed
from prednext_lightning.data.request import ClipRequest
from prednext_lightning.files import refuse_overwrite, replacing
from prednext_lightning.formats.embeddings import Embeddings
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.metrics.neighbours import video_feature
from prednext_lightning.running.inference import infer, open_files
from prednext_lightning.tasks.retrieval import Retrieval

log = logging.getLogger(__name__)


def embed(
    checkpoint: str | Path,
    videos: Path,
    out: Path = Path("embeddings.npz"),
    clips: int = 10,
    batch_size: int = 32,
    num_workers: int | None = None,
    accelerator: str = "auto",
    devices: int = 1,
    overwrite: bool = False,
) -> Embeddings:
    """Write the feature that retrieval uses for each video, with its path, to an .npz file.

    Args:
        checkpoint: Any checkpoint, or exported weights, whose clip settings apply. A ReLU ResNet, such as
            timm/resnet18.tv_in1k, is converted on these videos.
        videos: A video, or a folder whose videos are all embedded. Unreadable ones are named and left out.
            For a model that was trained on images or on events, they are those.
        out: The file to write.
        clips: Evenly spaced clips of each video, whose features are averaged.
        batch_size: Clips in a batch, over all ranks.
        num_workers: Loader processes per rank. By default it follows from the cores and the device.
        accelerator: As Lightning's: "cpu", "gpu" or "auto".
        devices: The number of ranks.
        overwrite: Replace `out` if it exists.
    """
    refuse_overwrite(out := Path(out), overwrite)
    weights = read_backbone(checkpoint).fingerprint()
    model = Retrieval(pretrained=checkpoint, clips=clips)
    data = open_files(videos, model.provenance.clip, batch_size=batch_size, num_workers=num_workers)
    request = ClipRequest(test_clips=clips, clip=model.provenance.clip)
    found = infer(
        model, video_feature, model.backbone.out_features, data, request, accelerator=accelerator, devices=devices
    )
    paths, left_out = np.array(found.paths, str), np.array(found.left_out, str)
    calibration = model.calibration.table.numpy() if model.calibration else None
    embeddings = Embeddings(found.rows.numpy(), paths, left_out, weights, clips, found.clip, calibration)
    if distributed.rank() == 0:
        with replacing(out) as file:
            embeddings.write(file)
        log.info(
            "Wrote %s: %d %s, without %d that could not be read.", out, len(paths), data.medium.plural, len(left_out)
        )
    return embeddings
