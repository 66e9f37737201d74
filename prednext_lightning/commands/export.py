"""`prednext export`: a backbone as safetensors."""

import logging
from pathlib import Path

from prednext_lightning.files import refuse_overwrite, replacing
from prednext_lightning.formats.exports import write_export
from prednext_lightning.formats.sources import read_backbone

log = logging.getLogger(__name__)


def export(checkpoint: str | Path, out: Path = Path("backbone.safetensors"), overwrite: bool = False) -> None:
    """Write a checkpoint's backbone with its settings. `load_backbone` and `--model.pretrained` read the file.

    Args:
        checkpoint: Any checkpoint.
        out: The file to write.
        overwrite: Replace `out` if it exists.
    """
    refuse_overwrite(out := Path(out), overwrite)
    saved = read_backbone(checkpoint)
    with replacing(out) as file:
        write_export(saved, file)
    log.info("Wrote %s: %d tensors, %.1f MB.", out, len(saved.weights), out.stat().st_size / 1e6)
