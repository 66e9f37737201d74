"""What was done to a model, as one flat dictionary for each training and for the test, and what to call it."""

from collections.abc import Iterator, Sequence
from typing import Any

type Settings = dict[str, Any]  # by option name, as in "model.backbone.width"

# Where weights lay, and what changes no number. The optimiser's settings are taken as resolved, not as given.
_LEFT_OUT = {"pretrained", "recompute", "allow_seen_videos", "test_clips", "test_episodes", "cosine"}
_STANDING_ELSEWHERE = {
    "seed",
    *(f"model.{name}" for name in ("lr", "weight_decay", "warmup", "optimizer", "sgd_momentum", "label_smoothing")),
}
_TEST_KEYS = ("model", "videos", "gallery_videos", "seen_videos", "clips", "episodes", "precision")
_OF_ONE_FOLD = {"data.fold", "data.videos", "data.digest of the training videos", "videos", "steps", "data.fps"}
OWN_FILES = ("VideoFolder", "ImageFolder", "EventFolder")
_SHORT_NAMES = {"BarlowTwins": "Barlow Twins", "ForcedConsistency": "forced consistency"}


def training_settings(training: dict[str, Any]) -> Settings:
    """From one entry of a checkpoint's history."""
    rest = {key: value for key, value in training.items() if key not in ("optimiser", "best")}
    return _flat({"accumulation_schedule": None} | training.get("optimiser", {}) | rest)


def scoring_settings(results: dict[str, Any]) -> Settings:
    """From a `results.json`."""
    if results.get("seen_videos", 0) is None:  # Outside weights, which the papers do not check either.
        results = results | {"seen_videos": 0}
    data = {key: value for key, value in results.get("data", {}).items() if key != "splits"}
    return _flat({key: results[key] for key in _TEST_KEYS if key in results} | {"data": data | results.get("clip", {})})


def method_name(history: Sequence[Settings]) -> str:
    """Such as "SimCLR + PredNext → fine-tuned"."""
    names: list[str] = []
    for step in history:
        if step.get("lr") == 0:
            names.append("statistics updated" if names else "Untrained")
        elif "weights" in step:
            names.append(step["weights"].replace("\\", "/").rpartition("/")[2])
        elif is_control(step):
            names.append(_actor_name(step))
        elif step.get("model.linear_probe"):
            names.append("linear probe" if names else "Random weights → linear probe")
        elif step["model"] == "Finetune":
            names.append("fine-tuned" if names else "Supervised")
        else:
            names.append(_objective_name(step))
    neurons = {value for step in history[-1:] for key, value in step.items() if key.endswith(".neuron")}
    return (" → ".join(names) or "Random weights") + ", with ReLU" * (neurons == {"torch.nn.ReLU"})


def with_data(task: str, step: Settings) -> str:
    """Such as "Retrieval on UCF101, split 1". A user's own files have no name to add."""
    name = step.get("data.name", "VideoFolder")
    if name in OWN_FILES:
        return task
    return f"{task} on {name}" + (f", split {step['data.split']}" if "data.split" in step else "")


def medium(step: Settings) -> str:
    """What a step's data holds: "videos", "images" or "recordings" of events."""
    return step.get("data.medium", "videos")


def is_control(step: Settings) -> bool:
    """Whether a step trained or tested a policy."""
    return "model.env" in step


def environment(step: Settings) -> str:
    """Such as "Hopper-v4", with the options that it was made with."""
    prefix = "model.env_options."
    options = [f"{name.removeprefix(prefix)} {value}" for name, value in step.items() if name.startswith(prefix)]
    return step["model.env"] + (f" ({', '.join(options)})" if options else "")


def _actor_name(step: Settings) -> str:
    if step["model.framework"] == "ann":
        return "ANN"
    neuron = "S-" * bool(step.get("model.neuron.self_prediction")) + step["model.neuron"].rpartition(".")[2]
    return f"{step['model.framework'].capitalize()} {neuron}"


def _objective_name(step: Settings) -> str:
    losses = (value for key, value in step.items() if key.rstrip(".0123456789") == "model.auxiliary" and value)
    classes = [name.rpartition(".")[2] for name in (step["model"], *losses)]
    if classes[0] == "SimSiam" and step.get("data.augmentation.independent_starts"):
        classes[0] = "CVRL" if step.get("data.augmentation.blur") else "ρ-SimSiam"
    return " + ".join(_SHORT_NAMES.get(name, name) for name in classes)


def _flat(nested: dict[str, Any]) -> Settings:
    settings = {
        name: value
        for name, value in _leaves(nested, "")
        if name not in _STANDING_ELSEWHERE and name.rpartition(".")[2] not in _LEFT_OUT
    }
    if "data.folds" not in settings:
        return settings
    # Folds are averaged as seeds are, so all that follows from which files they hold must go.
    same = {name: value for name, value in settings.items() if name not in _OF_ONE_FOLD}
    rounded = {"epochs": round(same["epochs"])} if "epochs" in same else {}
    return same | rounded | ({"gallery_videos": True} if "gallery_videos" in same else {})


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = value[0] if len(value) == 1 else dict(enumerate(value))
    if not isinstance(value, dict):
        yield name, list(value) if isinstance(value, tuple) else value
        return
    if path := value.get("class_path"):
        yield name, path.rpartition(".")[2] if path.startswith("prednext_lightning.") else path
        value = value.get("init_args", {})
    for key, item in value.items():
        yield from _leaves(item, f"{name}.{key}".lstrip("."))
