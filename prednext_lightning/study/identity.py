"""What makes two commands the same work: all that decides their numbers, and nothing about where they run."""

import hashlib
import inspect
import json
import pkgutil
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

from prednext_lightning.formats.shared import WEIGHTS

# These say where and how fast a command runs and what it logs. They change none of its numbers.
_FREE = {
    "": {"ckpt_path"},
    "trainer": {
        *("accelerator", "devices", "num_nodes", "strategy", "default_root_dir", "checkpoint_minutes", "profiler"),
        *("logger", "log_every_n_steps", "monitors", "enable_progress_bar", "enable_model_summary"),
    },
    "data": {"num_workers", "backend", "download"},
    "backbone": {"recompute"},
}
_PATHS = ("root", "lists", "class_list", "pretrained")
_LIBRARIES = ("prednext_lightning", "lightning", "spikingjelly", "torch")
_OBSERVERS = ("prednext_lightning.callbacks.", "lightning.pytorch.callbacks.LearningRateMonitor")


def deciding_settings(config: Any, key: str = "") -> Any:
    """A resolved config, less what changes no number, plus the content of its files and of the user's classes."""
    if isinstance(config, dict):
        if config.get("class_path", "").startswith(_OBSERVERS):
            return None
        kept = {
            name: deciding_settings(value, key if name == "init_args" else name)
            for name, value in config.items()
            if name not in _FREE.get(key, ())
        }
        source = own_source(config["class_path"]) if "class_path" in config else {}
        return {name: value for name, value in kept.items() if value is not None} | source
    if isinstance(config, list):
        items = [deciding_settings(item, "item") for item in config]
        return ([item for item in items if item] or None) if key == "callbacks" else items
    return fingerprint(config) if key in _PATHS and isinstance(config, str) else config


def fingerprint(name: str) -> str:
    """A file or a shared model by its content, any other folder by its full path, and a hub name as it is."""
    path = Path(name).expanduser()
    path = path / WEIGHTS if (path / WEIGHTS).is_file() else path
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return str(path.resolve()) if path.exists() else name


def own_source(class_path: str) -> dict[str, str]:
    """A fingerprint of the file of a user's class, and of each file of the user's that it imports from, by module."""
    found: dict[str, str] = {}
    pending = [inspect.getmodule(pkgutil.resolve_name(class_path))]
    while pending:
        module = pending.pop()
        if module is None or module.__name__ in found or not _is_own(module, class_path.partition(".")[0]):
            continue
        names = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        # An imported constant does not say which file it is from.
        constants = {name: value for name, value in names.items() if isinstance(value, int | float | str)}
        found[module.__name__] = digest(fingerprint(str(module.__file__)), constants)
        pending += map(inspect.getmodule, names.values())
    return found


def _is_own(module: ModuleType, package: str) -> bool:
    """Whether a module is of the class's own package, or else no installed library."""
    top, file = module.__name__.partition(".")[0], vars(module).get("__file__") or ""
    is_installed = "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))
    return top not in _LIBRARIES and file.endswith(".py") and (top == package or not is_installed)


def digest(*parts: Any) -> str:
    """Ten hexadecimal digits that stand for some plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
