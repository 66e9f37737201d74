"""The two ONNX files: a step behind its preprocessing, and a scan of that step over whole clips."""

import json

import onnx
from onnx import GraphProto, ModelProto, compose, helper, parser

from prednext_lightning.deploy.onnx_step import OPSET
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.formats.checkpoints import KEY

# As the loader does it: the middle square, its height resized and then its width, each rounded to whole levels.
_FIT_VIDEO = """
fit (uint8[batch, height, width, 3] frame) => (float[batch, {size}, {size}, 3] fitted) {{
    axes = Constant <value_ints = [1, 2]> ()
    two = Constant <value_ints = [2]> ()
    size = Constant <value_ints = [{size}]> ()
    half = Constant <value_float = 0.5> ()
    sides = Shape <start = 1, end = 3> (frame)
    side = ReduceMin (sides)
    spare = Sub (sides, side)
    starts = Div (spare, two)
    ends = Add (starts, side)
    square = Slice (frame, starts, ends, axes)
    real = Cast <to = 1> (square)
    first = Transpose <perm = [0, 3, 1, 2]> (real)
    leading = Shape <end = 2> (first)
    lower_sides = Concat <axis = 0> (leading, size, side)
    lower = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (first, , , lower_sides)
    lower_raised = Add (lower, half)
    lower_levels = Floor (lower_raised)
    small_sides = Concat <axis = 0> (leading, size, size)
    small = Resize <mode = "linear", antialias = 1, exclude_outside = 1> (lower_levels, , , small_sides)
    small_raised = Add (small, half)
    small_levels = Floor (small_raised)
    fitted = Transpose <perm = [0, 2, 3, 1]> (small_levels)
}}
"""
_AS_FLOAT = "fit ({kind}[batch, {shape}] frame) => (float[batch, {shape}] fitted) {{ fitted = Cast <to = 1> (frame) }}"
_REPEAT_IMAGE = """
repeat (uint8[batch, {size}, {size}, 3] images) => (uint8[batch, {frames}, {size}, {size}, 3] clips) {{
    time_axis = Constant <value_ints = [1]> ()
    repeats = Constant <value_ints = [1, {frames}, 1, 1, 1]> ()
    one_frame = Unsqueeze (images, time_axis)
    clips = Expand (one_frame, repeats)
}}
"""
_COLUMNS_OF_IMAGE = """
columns (uint8[batch, {size}, {size}, 3] images) => (uint8[batch, {size}, {size}, 1, 3] clips) {{
    column_axis = Constant <value_ints = [3]> ()
    turned = Transpose <perm = [0, 2, 1, 3]> (images)
    clips = Unsqueeze (turned, column_axis)
}}
"""


def stream_file(step: ModelProto, model: Portable) -> ModelProto:
    """From `frame` and the state to the outputs and the next state."""
    channels, height, width = model.frame_shape
    if model.medium == "videos" and channels == 3:
        text = _FIT_VIDEO.format(size=height)
    else:
        text = _AS_FLOAT.format(
            kind="float" if model.counts_events else "uint8", shape=f"{height}, {width}, {channels}"
        )
    fit = compose.add_prefix_graph(parser.parse_graph(text), "fit.", rename_inputs=False, rename_outputs=False)
    return _file(compose.merge_graphs(fit, step.graph, [("fitted", "pixels")]), step, model)


def clip_file(stream: ModelProto, model: Portable) -> ModelProto:
    """From `clips` `[B, T, H, W, C]` of any length, or `images`, to each one's mean features and probabilities."""
    frame, *states = stream.graph.input
    outputs = {each.name: each for each in stream.graph.output}
    wanted = [outputs[name] for name in ("mean_features", "probabilities") if name in outputs]
    nexts = [outputs[each.name.replace("state.", "next.", 1)] for each in states]
    body = helper.make_graph(stream.graph.node, "step", [*states, frame], nexts + wanted, stream.graph.initializer)
    body = compose.add_prefix_graph(body, "step.")

    nodes = [helper.make_node("Shape", ["clips"], ["batch"], end=1), _constant("last", value_int=-1)]
    for each in states:
        nodes += [
            _constant(f"sides.{each.name}", value_ints=_shape(each)[1:])
            if _shape(each)[1:]
            else helper.make_node("Shape", ["clips"], [f"sides.{each.name}"], end=0),
            helper.make_node("Concat", ["batch", f"sides.{each.name}"], [f"shape.{each.name}"], axis=0),
            helper.make_node("ConstantOfShape", [f"shape.{each.name}"], [each.name]),
        ]
    results = [*(each.name for each in nexts), *(f"each.{each.name}" for each in wanted)]
    inputs = [*(each.name for each in states), "clips"]
    nodes.append(helper.make_node("Scan", inputs, results, body=body, num_scan_inputs=1, scan_input_axes=[1]))
    nodes += [helper.make_node("Gather", [f"each.{each.name}", "last"], [each.name], axis=0) for each in wanted]
    batch, *sides = _shape(frame)
    clips = helper.make_tensor_value_info("clips", frame.type.tensor_type.elem_type, [batch, "frames", *sides])
    graph = helper.make_graph(nodes, "clips", [clips], wanted)
    if model.medium == "images":
        text = (_COLUMNS_OF_IMAGE if model.clip["columns"] else _REPEAT_IMAGE).format(**model.clip)
        first = parser.parse_graph(text)
        graph = helper.make_graph([*first.node, *nodes], "images", first.input, wanted)
    return _file(graph, stream, model)


def _constant(name: str, **value: object) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], **value)  # type: ignore[arg-type]


def _shape(value: onnx.ValueInfoProto) -> list[int | str]:
    return [each.dim_param or each.dim_value for each in value.type.tensor_type.shape.dim]


def _file(graph: GraphProto, like: ModelProto, model: Portable) -> ModelProto:
    graph.doc_string = ""
    file = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=like.ir_version, producer_name="prednext"
    )
    helper.set_model_props(file, {KEY: json.dumps(model.description())})
    return file
