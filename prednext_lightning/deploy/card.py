"""The model card of a shared folder. It states only what the checkpoint and its test recorded."""

import re
from collections.abc import Mapping
from typing import Any

from prednext_lightning import __version__
from prednext_lightning.formats.saved_backbone import SavedBackbone

_CLASSES_LISTED = 200


def model_card(name: str, saved: SavedBackbone, method: str, medium: str, results: Mapping[str, Any] | None) -> str:
    """Markdown with the header that the Hugging Face hub reads."""
    classes, clip = saved.provenance.classes, saved.provenance.clip or {}
    task = f"{'image' if medium == 'images' else 'video'}-classification" if classes else "feature-extraction"
    neuron = (saved.spec["init_args"].get("neuron") or {}).get("class_path")
    facts = {
        "Network": saved.spec["class_path"].rpartition(".")[2]
        + (f", with {neuron.rpartition('.')[2]}" if neuron else ""),
        "Training": method,
        "Input": {"recordings": "recordings of an event camera"}.get(medium, medium),
        "Clips": ", ".join(f"{key} {value}" for key, value in clip.items() if value),
    }
    for number, training in enumerate((each for each in saved.provenance.history if "data" in each), 1):
        data = training["data"]
        facts[f"Data of training {number}"] = (
            f"{data['name']}, {data['videos']} {medium}, {training.get('epochs')} epochs"
        )
    if results is not None:
        scored = f"{results['videos']} {medium} of {results.get('data', {}).get('name', 'its data')}"
        seen = ", some of which it trained on" if results.get("seen_videos") else ""
        facts["Test"] = f"top-1 {results['top1']:.1%} and top-5 {results['top5']:.1%}, on {scored}{seen}"
    commands = ["prednext predict MODEL FILES --out labels.csv"] * bool(classes)
    commands += ["prednext embed MODEL FILES --out features.npz", "prednext export MODEL --out model.onnx"]
    lines = [
        *("---", "library_name: prednext_lightning", f"pipeline_tag: {task}", "tags: [spiking-neural-network]", "---"),
        *("", f"# {_as_text(name)}", "", f"Exported by prednext_lightning {__version__}.", "", "| | |", "|---|---|"),
        *(f"| {key} | {_as_text(value)} |" for key, value in facts.items() if value),
        *("", "## Use", "", "`MODEL` is this folder, or its name on the hub.", "", "```sh", *commands, "```"),
    ]
    if classes:
        more = f" and {len(classes) - _CLASSES_LISTED} more" if len(classes) > _CLASSES_LISTED else ""
        lines += ["", "## Classes", "", ", ".join(map(_as_text, classes[:_CLASSES_LISTED])) + more]
        lines += ["", "It answers with one of these whatever it is shown."]
    return "\n".join(lines) + "\n"


def _as_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&!~$])", r"\\\1", " ".join(text.split()))
