"""One time step of a model as an ONNX graph, traced from the same code that trains it."""

import logging
import warnings
from collections.abc import Mapping

import onnx
import torch
from torch import Tensor, nn

from prednext_lightning.backbones.cifar import VotingHead
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.errors import InputError
from prednext_lightning.neurons import streaming

OPSET = 20


class Step(nn.Module):
    """From a frame's pixels and the state to its features, their mean since rest, and that mean's probabilities."""

    def __init__(self, model: Portable) -> None:
        super().__init__()
        self.model, self.backbone, self.head = model, model.backbone, model.head
        self.output_names = ["features", "mean_features", *["probabilities"] * (model.head is not None)]

    def forward(self, pixels: Tensor) -> Tensor:
        """The outputs side by side, `[1, B, ...]`."""
        features, carry = self.backbone(self.model.normalised(pixels)), streaming.current()
        assert carry is not None
        seen = carry.swap(self, "steps", features[0, :, :1], lambda steps: steps + 1)
        counted = (seen if vars(self.backbone).get("input") == "difference" else seen + 1).clamp(min=1)

        def mean(name: str, values: Tensor) -> Tensor:
            return (carry.swap(self, name, values, lambda total: total + values) + values) / counted

        outputs = [features[0], mean("summed_features", features[0])]
        if isinstance(self.head, VotingHead):
            outputs.append(mean("summed_votes", self.head(features)).softmax(dim=-1))
        elif self.head is not None:
            outputs.append(self.head(outputs[1]).softmax(dim=-1))
        return torch.cat(outputs, dim=-1)[None]

    def run(self, pixels: Tensor, state: Mapping[str, Tensor] | None) -> tuple[list[Tensor], dict[str, Tensor]]:
        """The outputs under `output_names`, and the next state."""
        joined, after = streaming.step(self, pixels, state, plain=True)
        width = self.model.backbone.out_features
        outputs = joined[:, :width], joined[:, width : 2 * width], joined[:, 2 * width :]
        return list(outputs[: len(self.output_names)]), dict(after)


class _Flat(nn.Module):
    def __init__(self, step: Step, keys: list[str]) -> None:
        super().__init__()
        self.step, self.keys = step, keys

    def forward(self, pixels: Tensor, state: list[Tensor]) -> list[Tensor]:
        outputs, after = self.step.run(pixels, dict(zip(self.keys, state, strict=True)))
        return [*outputs, *(after[key] for key in self.keys)]


def traced(step: Step) -> onnx.ModelProto:
    """The graph from `pixels` and each `state.*` to the outputs and each `next.*`, for any batch."""
    pixels = step.model.trial_pixels(1, 2)[0]
    rest = {key: torch.zeros(value.shape) for key, value in step.run(pixels, None)[1].items()}
    batch = {0: torch.export.Dim("batch")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Flat(step, list(rest)).eval(),
                (pixels, list(rest.values())),
                input_names=["pixels", *(f"state.{key}" for key in rest)],
                output_names=[*step.output_names, *(f"next.{key}" for key in rest)],
                dynamic_shapes=(batch, [batch] * len(rest)),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise InputError(f"PyTorch cannot write this {type(step.backbone).__name__} as ONNX: {reason}") from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # They quote source files, by their paths.
    del graph.graph.metadata_props[:]
    return graph
