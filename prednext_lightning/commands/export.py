"""`prednext export`: a model as safetensors, ONNX, NIR, or a folder to share."""

import importlib
import json
import logging
from copy import replace
from pathlib import Path
from typing import Any

from prednext_lightning import specs
from prednext_lightning.deploy.card import model_card
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.errors import InputError
from prednext_lightning.files import refuse_overwrite, replacing
from prednext_lightning.formats import shared
from prednext_lightning.formats.checkpoints import Checkpoint, medium_of
from prednext_lightning.formats.exports import write_export
from prednext_lightning.formats.outside import OutsideBackbone
from prednext_lightning.formats.run_files import RESULTS
from prednext_lightning.formats.saved_backbone import SavedBackbone
from prednext_lightning.formats.sources import read_backbone, shared_classifier
from prednext_lightning.report.settings import method_name, training_settings

log = logging.getLogger(__name__)

_SUFFIXES = (".safetensors", ".onnx", ".nir")


def export(
    checkpoint: str | Path,
    out: Path = Path("backbone.safetensors"),
    overwrite: bool = False,
    videos: Path | None = None,
    stream: bool = False,
) -> None:
    """Write a model for use elsewhere. The name of `out` picks the format.

    Args:
        checkpoint: Any checkpoint, exported weights, a shared folder or its hub name, or a ResNet's weights.
        out: A .safetensors file holds the backbone. An .onnx or .nir file holds any head too, and so does a name with
            no suffix, which becomes a folder for the Hugging Face hub.
        overwrite: Replace `out` if it exists.
        videos: A folder of training videos, on which a ReLU ResNet is converted.
        stream: Make the ONNX file take one frame and a state, and not whole clips.
    """
    suffix = "" if (out := Path(out)).is_dir() and out.suffix.lower() not in _SUFFIXES else out.suffix.lower()
    if suffix and suffix not in _SUFFIXES:
        raise InputError(f"--out must end in {', '.join(_SUFFIXES)}, or have no suffix for a folder; not in {suffix}.")
    if stream and suffix != ".onnx":
        raise InputError("--stream is for an .onnx file.")
    for path in [out] if suffix else (out / name for name in shared.FILES):
        refuse_overwrite(path, overwrite)
    exporter = _exporter(suffix[1:]) if suffix in (".onnx", ".nir") else None
    saved, classifier = read_backbone(checkpoint), None
    if isinstance(saved, OutsideBackbone):
        saved = _converted(saved, videos) if saved.odds_of_relu > 1 else saved
    elif suffix != ".safetensors":
        classifier = Path(checkpoint) if saved.provenance.classes else shared_classifier(checkpoint)
    if not suffix:
        _share(out, saved, classifier)
        return
    with replacing(out) as file:
        if exporter is None:
            write_export(saved, file)
        else:
            model = _portable(saved, classifier)
            file.write(exporter.as_onnx(model, stream) if suffix == ".onnx" else exporter.as_nir(model))
    checked = " It has been checked against the model." if exporter else ""
    log.info("Wrote %s: %.1f MB.%s", out, out.stat().st_size / 1e6, checked)


def _exporter(name: str) -> Any:
    try:
        return importlib.import_module(f"prednext_lightning.deploy.{name}_export")
    except ModuleNotFoundError as error:
        raise InputError(f'This export needs {error.name}. Install the package with: pip install ".[{name}]"') from None


def _portable(saved: SavedBackbone, classifier: Path | None) -> Portable:
    # Late, since other exports need no Lightning.
    from prednext_lightning.data.videos import VideoDataModule
    from prednext_lightning.tasks.finetune import Finetune

    clip = saved.provenance.clip or vars(VideoDataModule.recipe.clip)
    if classifier is None:
        saved.load_into(backbone := specs.build(saved.spec))
        return Portable(backbone.float().eval(), None, [], clip, medium_of(clip))
    model = Finetune.load_from_checkpoint(classifier).float().eval()
    return Portable(model.backbone, model.head, model.classes, clip, medium_of(clip), model.test_clips)


def _share(out: Path, saved: SavedBackbone, classifier: Path | None) -> None:
    checkpoint, results = None, None
    if classifier is not None:
        checkpoint = Checkpoint.read(classifier)
        saved = replace(saved, provenance=checkpoint.provenance)
        results = _scores(classifier.parent.parent / RESULTS, checkpoint.provenance.history)
    method = method_name([training_settings(each) for each in saved.provenance.history])
    card = model_card(out.resolve().name, saved, method, medium_of(saved.provenance.clip), results)
    shared.write_folder(out, saved, checkpoint, card)
    log.info("Wrote %s. Add a licence to its README.md before you publish it.", out)


def _scores(path: Path, history: list[dict[str, Any]]) -> dict[str, Any] | None:
    """A run's results, if they are those of a classifier with this history."""
    found = json.loads(path.read_bytes()) if path.is_file() else {}
    return found if "top1" in found and found.get("history") == json.loads(json.dumps(history)) else None


def _converted(saved: SavedBackbone, videos: Path | None) -> SavedBackbone:
    from prednext_lightning.running.inference import open_files, own_options
    from prednext_lightning.tasks.retrieval import Retrieval

    if videos is None:
        raise InputError(f"{saved.source} was trained with ReLU. Give --videos FOLDER to convert it on.")
    model, data = Retrieval(pretrained=saved.source), open_files(videos, None)
    with own_options():
        data.setup("predict")
    model.calibrate(data.sample)
    provenance = replace(model.provenance, clip=data.clip)
    return SavedBackbone(saved.source, specs.describe(model.backbone), model.backbone.state_dict(), provenance)
