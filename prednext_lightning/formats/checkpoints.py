"""What a checkpoint holds beside Lightning's own state, and how weights get out of one."""

import argparse
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from prednext_lightning import __version__, specs
from prednext_lightning.errors import InputError, first_names
from prednext_lightning.files import check_version
from prednext_lightning.neurons import settings

FORMAT_VERSION = 1
KEY = "prednext"
_OLD_TORCH_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")


@dataclass
class Provenance:
    """What a model's weights have learned from.

    Attributes:
        classes: The names of its head's outputs, or none.
        clip: The clip settings of its latest training.
        trained_on: The sorted identities of the videos that it or an ancestor trained on.
        history: The model, seed, data and length of each training that these weights went through, oldest first.
    """

    classes: list[str] = field(default_factory=list)
    clip: dict[str, Any] | None = None
    trained_on: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))
    history: list[dict[str, Any]] = field(default_factory=list)


def medium_of(clip: Mapping[str, Any] | None) -> str:
    """What a model with these clip settings was trained on: "videos", "images" or "recordings" of events."""
    return "images" if "columns" in (clip or {}) else "recordings" if "split_by" in (clip or {}) else "videos"


@dataclass
class Checkpoint:
    """This package's part of a checkpoint.

    Attributes:
        model: The model's class path and arguments.
        backbone: The same for its backbone. A control policy has none.
        provenance: What the weights have learned from.
        progress: Where the run that wrote it stood, beyond what Lightning saves.
        weights: The model's state dict.
    """

    model: specs.Spec
    backbone: specs.Spec | None
    provenance: Provenance
    progress: dict[str, Any]
    weights: Mapping[str, Tensor]

    @classmethod
    def read(cls, path: str | Path) -> Checkpoint:
        """Open a checkpoint file. Its tensors are mapped, so only those that are used are read."""
        return cls.from_lightning(read_torch_file(path), str(path))

    @classmethod
    def from_lightning(cls, contents: Any, name: str = "The checkpoint") -> Checkpoint:
        """Take our part out of the dictionary that Lightning saves."""
        if not isinstance(contents, Mapping) or KEY not in contents:
            found = (
                f" It holds the keys {first_names(list(map(str, contents)))}." if isinstance(contents, Mapping) else ""
            )
            raise InputError(f"{name} is not a checkpoint of this package: it lacks the key '{KEY}'.{found}")
        ours = contents[KEY]
        check_version(ours["format_version"], FORMAT_VERSION, name)
        provenance = Provenance(ours["classes"], ours["clip"], ours["trained_on"].clone().cpu(), ours["history"])
        return cls(ours["model"], ours["backbone"], provenance, ours["progress"], contents["state_dict"])

    def add_to_lightning(self, contents: dict[str, Any]) -> None:
        """Put our part into the dictionary that Lightning is about to save."""
        contents[KEY] = {
            "format_version": FORMAT_VERSION,
            "release": __version__,
            "model": self.model,
            "backbone": self.backbone,
            **vars(self.provenance),
            "progress": self.progress,
        }

    @property
    def backbone_spec(self) -> specs.Spec:
        """`backbone`, for those who need one."""
        if self.backbone is None:
            raise InputError(
                "The checkpoint holds a control policy, which has no backbone. Run it with "
                "`prednext test --ckpt_path CKPT`."
            )
        return self.backbone

    @property
    def backbone_weights(self) -> dict[str, Tensor]:
        """The state dict of the backbone alone. Under MoCo and BYOL that is the online one."""
        prefix = "backbone."
        return {key.removeprefix(prefix): value for key, value in self.weights.items() if key.startswith(prefix)}


def read_torch_file(path: str | Path) -> Any:
    """What `torch.save` wrote, if it is only tensors and plain values."""
    if not Path(path).is_file():
        raise InputError(f"There is no checkpoint file at {path}. A run keeps its own in checkpoints/last.ckpt.")
    with Path(path).open("rb") as file:
        if _OLD_TORCH_MAGIC in file.read(32):
            raise InputError(
                f"{path} is in torch's format from before 1.6, which cannot be opened without running the code in it. "
                'If you trust it, convert it with: python -c "import sys, torch; torch.save(torch.load(sys.argv[1], '
                "map_location='cpu', weights_only=False), sys.argv[2])\" OLD_FILE NEW_FILE"
            )
    try:
        # The SEW authors' files hold their command's options as a Namespace.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (RuntimeError, pickle.UnpicklingError, OSError, EOFError, LookupError) as error:
        raise InputError(f"{path} is not a checkpoint of tensors and plain values, or it is damaged.") from error


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """Copy exactly these tensors into `module`, or name the keys that do not fit."""
    check_weights(module, weights, source)
    module.load_state_dict(as_compiled(module, weights))


def as_compiled(module: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights`, under the keys that they have where some parts of `module` are compiled."""
    owners = {specs.uncompiled(name): name for name, _ in module.named_modules()}
    split = (specs.uncompiled(key).rpartition(".") for key in weights)
    return dict(
        zip((owners.get(owner, owner) + dot + name for owner, dot, name in split), weights.values(), strict=True)
    )


def check_weights(module: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """Refuse weights whose keys or shapes are not those of `module`."""
    own, weights = (_stored_weights(each) for each in (module.state_dict(), weights))
    faults = {
        "missing": [key for key in own if key not in weights],
        "unexpected": [key for key in weights if key not in own],
        "of another shape": [
            f"{key} ({list(weights[key].shape)}, not {list(value.shape)})"
            for key, value in own.items()
            if key in weights and isinstance(value, Tensor) and weights[key].shape != value.shape
        ],
    }
    if any(faults.values()):
        listed = "; ".join(f"{len(keys)} {kind}: {first_names(keys)}" for kind, keys in faults.items() if keys)
        raise InputError(
            f"The weights in {source} do not fit this {type(module).__name__}. Keys {listed}. "
            "Leave out the options that change the network, and it is built as it was saved."
        )


def _stored_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {specs.uncompiled(key): value for key, value in state.items() if not key.endswith(settings.KEY)}
