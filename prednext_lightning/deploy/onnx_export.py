"""A model as ONNX, once ONNX Runtime has agreed with it."""

import copy
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from prednext_lightning.deploy.onnx_graphs import clip_file, stream_file
from prednext_lightning.deploy.onnx_step import Step, traced
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.neurons import streaming

_STEPS, _BATCH = 6, 3
_TOLERANCE = 0.05


def as_onnx(model: Portable, stream: bool) -> bytes:
    """The file for one frame at a time, or for whole clips."""
    pixels = model.trial_pixels(_STEPS, _BATCH)
    _require_causal(model, pixels[:3, :1])
    step = Step(model).eval()
    file = stream_file(traced(step), model)
    session = _session(file)
    _check_steps(session, step, pixels)
    if not stream:
        _check_clips(_session(file := clip_file(file, model)), session, model, pixels)
    return file.SerializeToString()


def _require_causal(model: Portable, pixels: Tensor) -> None:
    """In float64, where rounding flips no spike."""
    network, frames, state = copy.deepcopy(model.backbone).double(), model.normalised(pixels.double()), None
    for frame in frames:
        features, state = streaming.step(network, frame, state, plain=True)
    with torch.no_grad():
        if not torch.allclose(features, network(frames)[-1]):
            raise InputError(
                f"This {type(network).__name__} mixes time steps outside its neurons, so it cannot run frame by frame."
            )


def _session(file: onnx.ModelProto) -> onnxruntime.InferenceSession:
    onnx.checker.check_model(file)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, torch.get_num_threads()
    return onnxruntime.InferenceSession(file.SerializeToString(), options, ["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, pixels: Tensor, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    first, *others = session.get_inputs()
    rest = {each.name: np.zeros([len(pixels), *each.shape[1:]], np.float32) for each in others}
    feed = rest | state | {first.name: pixels.numpy().astype(np.uint8 if "uint8" in first.type else np.float32)}
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))


def _check_steps(session: onnxruntime.InferenceSession, step: Step, pixels: Tensor) -> None:
    """Each step starts from the model's own state.

    A membrane within rounding of its threshold can go either way and change all after it. A fault would show in every
    trial, so each tensor must agree in one of those that did not start from rest.
    """
    state: dict[str, Tensor] = {}
    errors: dict[str, list[float]] = {}
    for number, frame in enumerate(pixels):
        found = _run(session, frame, {f"state.{key}": value.numpy() for key, value in state.items()})
        outputs, state = step.run(frame, state)
        expected = dict(zip(step.output_names, outputs, strict=True)) | {f"next.{key}": x for key, x in state.items()}
        for name, wanted in expected.items() if number > 1 else ():
            gaps, sizes = (
                each.reshape(len(frame), -1).norm(dim=1) for each in (torch.tensor(found[name]) - wanted, wanted)
            )
            errors.setdefault(name, []).extend((gaps / (sizes + 1e-6)).tolist())
    for name, each in errors.items():
        if not np.min(each) <= _TOLERANCE:
            raise TrainingError(f"ONNX Runtime's {name} is off by {np.min(each):.0%} or more, so nothing was written.")


def _check_clips(
    session: onnxruntime.InferenceSession, stream: onnxruntime.InferenceSession, model: Portable, pixels: Tensor
) -> None:
    given = pixels.transpose(0, 1)
    if model.medium == "images":
        given = replace(model, clip=model.clip | {"columns": False}).trial_pixels(1, _BATCH)[0]
        repeated = given.expand(model.clip["frames"], *given.shape)
        pixels = given.movedim(2, 0).unsqueeze(3) if model.clip["columns"] else repeated
    state: dict[str, np.ndarray] = {}
    for frame in pixels:
        expected = _run(stream, frame, state)
        state = {name.replace("next.", "state.", 1): x for name, x in expected.items() if name.startswith("next.")}
    for name, found in _run(session, given, {}).items():
        if (
            not np.linalg.norm(found - expected[name], axis=1).min()
            <= _TOLERANCE * np.linalg.norm(expected[name], axis=1).max()
        ):
            raise TrainingError(f"ONNX Runtime's {name} of a clip are not those of its steps, so nothing was written.")
