"""`prednext export`: a backbone as safetensors."""

import logging
from copy import replace
from pathlib import Path

from prednext_lightning import specs
from prednext_lightning.errors import InputError
from prednext_lightning.files import refuse_overwrite, replacing
from prednext_lightning.formats.exports import write_export
from prednext_lightning.formats.outside import OutsideBackbone
from prednext_lightning.formats.saved_backbone import SavedBackbone
from prednext_lightning.formats.sources import read_backbone

log = logging.getLogger(__name__)


def export(
    checkpoint: str | Path,
    out: Path = Path("backbone.safetensors"),
    overwrite: bool = False,
    videos: Path | None = None,
) -> None:
    """Write a checkpoint's backbone with its settings. `load_backbone` and `--model.pretrained` read the file.

    Args:
        checkpoint: Any checkpoint, or a ResNet's weights.
        out: The file to write.
        overwrite: Replace `out` if it exists.
        videos: A folder of training videos, on which a ReLU ResNet is converted.
    """
    refuse_overwrite(out := Path(out), overwrite)
    saved = read_backbone(checkpoint)
    if isinstance(saved, OutsideBackbone) and saved.odds_of_relu > 1:
        saved = _converted(saved, videos)
    with replacing(out) as file:
        write_export(saved, file)
    log.info("Wrote %s: %d tensors, %.1f MB.", out, len(saved.weights), out.stat().st_size / 1e6)


def _converted(saved: SavedBackbone, videos: Path | None) -> SavedBackbone:
    # Late, since other exports need no Lightning.
    from prednext_lightning.running.inference import open_files
    from prednext_lightning.tasks.retrieval import Retrieval

    if videos is None:
        raise InputError(f"{saved.source} was trained with ReLU. Give --videos FOLDER to convert it on.")
    model, data = Retrieval(pretrained=saved.source), open_files(videos, None)
    data.setup("predict")
    model.calibrate(data.sample)
    provenance = replace(model.provenance, clip=data.clip)
    return SavedBackbone(saved.source, specs.describe(model.backbone), model.backbone.state_dict(), provenance)
