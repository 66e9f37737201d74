"""The folder that a model is shared as: its backbone's export, any head, and what rebuilds the two as one model."""

import hashlib
import json
from collections.abc import Mapping
from copy import replace
from importlib import metadata
from pathlib import Path, PureWindowsPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from prednext_lightning import __version__, specs
from prednext_lightning.caches import cache_folder
from prednext_lightning.errors import InputError
from prednext_lightning.files import check_version, replacing
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.formats.exports import read_export, write_export
from prednext_lightning.formats.saved_backbone import SavedBackbone

FORMAT_VERSION = 1
WEIGHTS, HEAD, CONFIG, CARD = FILES = "model.safetensors", "head.safetensors", "config.json", "README.md"


def write_folder(folder: Path, saved: SavedBackbone, classifier: Checkpoint | None, card: str) -> None:
    """Write all its files. They name no path of this machine."""
    provenance = replace(saved.provenance, history=_without_paths(saved.provenance.history))
    config = {"format_version": FORMAT_VERSION, "release": __version__, "clip": provenance.clip, "classes": []}
    with replacing(folder / WEIGHTS) as file:
        write_export(replace(saved, provenance=provenance), file)
    if classifier is None:
        (folder / HEAD).unlink(missing_ok=True)  # An earlier export's would be published with this one.
    else:
        unused = {name: None for name in ("pretrained", "auxiliary") if name in classifier.model["init_args"]}
        model = classifier.model | {"init_args": classifier.model["init_args"] | unused}
        config |= {"classes": classifier.provenance.classes, "model": model}
        own = {key: x for key, x in classifier.weights.items() if not key.startswith(("backbone.", "auxiliary."))}
        with replacing(folder / HEAD) as file:
            file.write(safetensors.torch.save({key: value.contiguous() for key, value in own.items()}))
    for name, text in (CONFIG, json.dumps(config, indent=2) + "\n"), (CARD, card):
        with replacing(folder / name) as file:
            file.write(text.encode(errors="replace"))


def read_config(path: Path) -> dict[str, Any] | None:
    """A folder's config, or None if it has none or another project wrote it."""
    try:
        config = json.loads(path.read_bytes())
    except FileNotFoundError:
        if path.with_name(HEAD).exists():
            raise InputError(f"{path} is missing, and the head beside it needs it. Fetch it again.") from None
        return None
    except ValueError:
        raise InputError(f"{path} is damaged. Fetch it again.") from None
    if not isinstance(config, dict) or not {"format_version", "classes"} <= config.keys():
        return None
    check_version(config["format_version"], FORMAT_VERSION, path)
    return config


def as_checkpoint(name: str, config: Mapping[str, Any], weights: Path, head: Path) -> Path:
    """A file in the cache from which Lightning can test the folder's model."""
    digest = hashlib.sha256(json.dumps(config).encode() + weights.read_bytes() + head.read_bytes()).hexdigest()[:16]
    if (path := cache_folder() / "shared" / digest / f"{Path(name).resolve().name}.ckpt").exists():
        return path
    try:
        saved, own = read_export(weights), safetensors.torch.load_file(head)
    except safetensors.SafetensorError as error:
        raise InputError(f"{name} is damaged: {error}") from error
    if saved is None or not specs.is_spec(config.get("model")):
        raise InputError(f"{name} has files that `prednext export` did not write.")
    state: dict[str, Tensor] = {f"backbone.{key}": value for key, value in saved.weights.items()} | own
    contents = {"state_dict": state, "pytorch-lightning_version": metadata.version("lightning")}
    provenance = replace(saved.provenance, classes=config["classes"])
    Checkpoint(config["model"], saved.spec, provenance, {"step": 0}, state).add_to_lightning(contents)
    with replacing(path) as file:
        torch.save(contents, file)
    return path


def _without_paths(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_paths(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item) for item in value]
    is_path = key in ("pretrained", "weights", "teacher") and isinstance(value, str) and not value.startswith("timm/")
    return PureWindowsPath(value).name if is_path else value
