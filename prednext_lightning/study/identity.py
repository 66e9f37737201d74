"""What makes two commands the same work: all that decides their numbers, and nothing about where they run."""

import hashlib
import json
from pathlib import Path
from typing import Any

from prednext_lightning.study.source import own_source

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
_OBSERVERS = ("prednext_lightning.callbacks.", "lightning.pytorch.callbacks.LearningRateMonitor")


def essence(config: Any, key: str = "") -> Any:
    """A resolved config, less what changes no number, plus the content of its files and of the user's classes."""
    if isinstance(config, dict):
        if config.get("class_path", "").startswith(_OBSERVERS):
            return None
        kept = {
            name: essence(value, key if name == "init_args" else name)
            for name, value in config.items()
            if name not in _FREE.get(key, ())
        }
        source = own_source(config["class_path"]) if "class_path" in config else {}
        return {name: value for name, value in kept.items() if value is not None} | source
    if isinstance(config, list):
        items = [essence(item, "item") for item in config]
        return ([item for item in items if item] or None) if key == "callbacks" else items
    return located(config) if key in _PATHS and isinstance(config, str) else config


def located(name: str) -> str:
    """A file by its content, a folder by its full path, and anything else, such as a hub name, as it is."""
    path = Path(name).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return str(path.resolve()) if path.exists() else name


def digest(*parts: Any) -> str:
    """Ten hexadecimal digits that stand for some plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
