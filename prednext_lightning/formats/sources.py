"""Finds the backbone in whatever `pretrained` names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from prednext_lightning import specs
from prednext_lightning.backbones.conversion import calibrate
from prednext_lightning.errors import InputError
from prednext_lightning.formats import shared
from prednext_lightning.formats.checkpoints import KEY, Checkpoint, read_torch_file
from prednext_lightning.formats.exports import read_export
from prednext_lightning.formats.outside import read_resnet
from prednext_lightning.formats.saved_backbone import SavedBackbone

_FILE_SUFFIXES = (".ckpt", ".pt", ".pth", ".bin", ".safetensors", ".tar")


def load_backbone(path: str | Path, clips: Tensor | None = None, **arguments: Any) -> nn.Module:
    """The backbone of a checkpoint, an export or a ResNet's state dict: on the CPU, in evaluation mode.

    A ReLU network is converted on `clips`, `[T, B, C, H, W]`. `arguments` replace the backbone's saved ones.
    """
    saved = read_backbone(path)
    backbone = specs.build(saved.spec, **arguments)
    saved.load_into(backbone)
    if saved.needs_calibration(backbone):
        if clips is None:
            raise InputError(f"{path} was trained with ReLU. Give some of your own `clips` to convert it on.")
        calibrate(backbone, clips)
    return backbone.eval()


def read_backbone(source: str | Path) -> SavedBackbone:
    """The backbone in a file, a shared folder, or a model of the Hugging Face hub such as `timm/resnet18.tv_in1k`."""
    name = str(source)
    path = _file_of(name, shared.WEIGHTS) if _is_model_folder(name) else Path(source)
    if path.is_file() and _is_safetensors(path):
        try:
            return read_export(path) or read_resnet(safetensors.torch.load_file(path), name)
        except safetensors.SafetensorError as error:
            raise InputError(f"{name} is damaged: {error}") from error
    contents = read_torch_file(path)
    if not (isinstance(contents, Mapping) and KEY in contents):
        return read_resnet(contents, name)
    checkpoint = Checkpoint.from_lightning(contents, name)
    return SavedBackbone(name, checkpoint.backbone_spec, checkpoint.backbone_weights, checkpoint.provenance)


def is_available(source: str | Path) -> bool:
    """Whether `source` is a file or a shared folder, or reads as a name on the hub."""
    return Path(source).is_file() or _is_model_folder(str(source))


def shared_classifier(source: str | Path) -> Path | None:
    """A checkpoint of the model in a shared folder, or None if `source` is no such folder or has no head."""
    name = str(source)
    config = shared.read_config(_file_of(name, shared.CONFIG)) if _is_model_folder(name) else None
    if not (config and config["classes"]):
        return None
    return shared.as_checkpoint(name, config, _file_of(name, shared.WEIGHTS), _file_of(name, shared.HEAD))


def checkpoint_file(source: str | Path) -> Path:
    """`source`, or the checkpoint that a shared folder or a hub name stands for."""
    is_export = Path(source).is_file() and _is_safetensors(Path(source))
    if not (is_export or _is_model_folder(str(source))):
        return Path(source)
    if is_export or (found := shared_classifier(source)) is None:
        raise InputError(
            f"{source} is a backbone with no head. Give a Finetune run's checkpoint, or its shared folder."
        )
    return found


def _is_model_folder(name: str) -> bool:
    return Path(name, shared.WEIGHTS).is_file() or _is_hub_name(name)


def _is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _is_hub_name(name: str) -> bool:
    """`owner/model`, unless it looks like a mistyped path."""
    looks_local = name.lower().endswith(_FILE_SUFFIXES) or Path(name).parent.is_dir()
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not looks_local


def _file_of(name: str, file: str) -> Path:
    if not _is_hub_name(name):
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # The hub's client raises its HTTP library's own errors too.
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} is no file, and the Hugging Face hub gave no {file} for it: {reason}") from error
