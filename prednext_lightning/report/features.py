"""Per-step features in two dimensions, and queries with their nearest videos: figures 4 and 5 of the paper."""

import importlib.util
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from prednext_lightning.report.examples import Sample
from prednext_lightning.report.parts import MUTED, RIGHT, WRONG, Pens, Picture, legend, panels, wrapped
from prednext_lightning.report.scores import Tested, best_first
from prednext_lightning.report.settings import medium

_MAX_PANELS = 9
_UMAP_NEIGHBOURS = 30


def feature_maps(name: str, title: str, methods: Sequence[Tested], umap: bool) -> Iterator[Picture]:
    """One panel for each method, with a point for each time step of each video."""
    best = {method.label for method in best_first(methods)[:_MAX_PANELS]}
    samples = {each.label: sample for each in methods if each.label in best and (sample := _sample(each)) is not None}
    if not samples:
        return
    has_umap = importlib.util.find_spec("umap") is not None
    use_umap = umap and has_umap and all(math.prod(each.features.shape[:2]) > 3 for each in samples.values())
    kind = "UMAP" if use_umap else "PCA"
    title = f"{title}: {kind} of per-step features"
    classes = list({str(each): None for sample in samples.values() for each in sample.classes})
    columns = 2 if len(samples) in (2, 4) else 3
    height = 5.0 if len(samples) == 1 else 4.0 if columns == 2 else 3.3
    figure, axes = panels(title, len(samples), columns, height)
    handles, pens = {}, Pens()
    for panel, (label, sample) in zip(axes, samples.items(), strict=True):
        points = project(sample.features, use_umap)
        for each in classes:
            handles[each] = _draw_videos(panel, points[sample.classes == each], pens(each)["color"])
        panel.set(title=wrapped(label, 110 // min(columns, len(samples))), xticks=[], yticks=[])
        panel.spines[:].set(visible=True, color="#d0d5dd")
    legend(figure, handles)

    caption = (
        "A small point is one time step of a test clip, tied to that clip's mean: short ties show consistent "
        "features. Each panel is the first seed of its method, projected on its own."
    )
    if len(methods) > _MAX_PANELS:
        caption += f" These are the {_MAX_PANELS} best of {len(methods)} methods."
    if not use_umap:
        caption += " The axes are the first two principal components, where the paper uses UMAP."
    if umap and not has_umap:
        caption += " For UMAP, install umap-learn and write the report again."
    yield Picture(name, title, figure, caption)


def nearest_videos(name: str, title: str, methods: Sequence[Tested]) -> Iterator[Picture]:
    """The best method's queries, each beside its nearest training videos."""
    method = best_first(methods)[0]
    sample = _sample(method)
    if sample is None or not len(sample.frames):
        return
    queries, width = sample.frame_classes.shape
    plural = medium(method.steps[-1])
    title = f"{title}: nearest {plural} under {method.label}"
    across = min(2, queries)
    figure, axes = panels(title, across * math.ceil(queries / across), across, 1.72)
    for panel in axes:
        panel.set_axis_off()
    for panel, frames, classes, cosines in zip(
        axes, sample.frames, sample.frame_classes, sample.similarities, strict=False
    ):
        for place, (frame, each) in enumerate(zip(frames, classes, strict=True)):
            left = 1.07 * place + 0.08 * bool(place)
            colour = MUTED if not place else RIGHT if each == classes[0] else WRONG
            heading = f"{'✓' if each == classes[0] else '✗'} {cosines[place - 1]:.2f}" if place else "Query"
            panel.imshow(frame, extent=(left, left + 1, 0, 1))
            panel.fill([left, left + 1, left + 1, left], [0, 0, 1, 1], fill=False, color=colour, linewidth=2.5)
            panel.text(left, 1.05, heading, color=colour, fontsize=9, weight="bold")
            panel.text(left + 0.5, -0.06, wrapped(each, 18), fontsize=8.5, ha="center", va="top")
        panel.set(xlim=(-0.06, 1.07 * width + 0.1), ylim=(-0.28, 1.18))
    caption = (
        "Above each neighbour is its cosine to the query; ✓ marks the query's own class. "
        "The queries are evenly spaced over the test set, not picked for their results."
    )
    caption = "Each picture is a middle frame. " * (plural != "images") + caption
    yield Picture(name, title, figure, caption + (" This is the best method here." if len(methods) > 1 else ""))


def project(features: NDArray[np.floating], use_umap: bool) -> NDArray[np.floating]:
    """From `[N, T, D]` to `[N, T, 2]`. Only directions count, as in the consistency error."""
    rows = np.nan_to_num(features.reshape(-1, features.shape[-1]).astype(np.float64))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    if use_umap:
        with warnings.catch_warnings(action="ignore"):  # It warns that a seed keeps it to one thread.
            from umap import UMAP

            points = UMAP(n_neighbors=min(_UMAP_NEIGHBOURS, len(rows) - 1), random_state=0).fit_transform(rows)
    else:
        left, lengths, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        points = np.pad(left * lengths, ((0, 0), (0, 1)))[:, :2]  # One row or one feature gives only one component.
    return points.reshape(*features.shape[:2], 2)


def _sample(method: Tested) -> Sample | None:
    run = method.runs[0]
    path = run.folder / run.results.get("examples", "")
    return Sample.read(path) if path.is_file() else None


def _draw_videos(panel: Axes, points: NDArray[np.floating], colour: str) -> Any:
    centres = np.broadcast_to(points.mean(axis=1, keepdims=True), points.shape)
    ties = np.stack([points, centres], axis=2).reshape(-1, 2, 2)
    panel.add_collection(LineCollection(list(ties), colors=colour, linewidths=0.6, alpha=0.35))
    panel.scatter(points[..., 0], points[..., 1], s=9, color=colour, alpha=0.7, linewidths=0)
    return panel.scatter(
        centres[:, 0, 0], centres[:, 0, 1], s=48, color=colour, edgecolors="white", linewidths=0.8, zorder=3
    )
