"""The scores of all methods on one test set: overall, beside the paper's, and class by class."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from prednext_lightning.report import paper
from prednext_lightning.report.methods import Method, has_spread
from prednext_lightning.report.parts import (
    INK,
    NAMED_CLASSES,
    Estimate,
    Pens,
    Picture,
    Table,
    class_ticks,
    legend,
    panels,
    wrapped,
)
from prednext_lightning.report.runs import Evaluation
from prednext_lightning.report.settings import medium

type Tested = Method[Evaluation]

# The first that a test has is its main score.
_TITLES = {
    "top1": "Top-1",
    "best_top1": "Top-1, best epoch",
    "top5": "Top-5",
    **{f"recall@{k}": f"R@{k}" for k in (1, 5, 10, 20)},
    "consistency": "Consistency",
}
_METHODS_BY_CLASS = 4
_OVER_LINES = {"color": "white", "pad": 1}


def overall(name: str, title: str, methods: Sequence[Tested], pens: Pens) -> Iterator[Table | Picture]:
    """The table of scores, and a chart of the main one and of consistency."""
    scores = [score for score in _TITLES if any(_values(method, score) for method in methods)]
    if not scores:
        return
    papers = [_paper_scores(method) for method in methods]
    columns = [
        (score, ours) for score in scores for ours in (True, False) if ours or any(score in each for each in papers)
    ]
    titles = _TITLES | ({"top1": "Top-1, last epoch"} if "best_top1" in scores else {})
    header = [
        "Method",
        "Runs" if _has_folds(methods) else "Seeds",
        *(titles[score] + ("" if ours else ", paper") for score, ours in columns),
    ]
    table = Table(name, title, header, [], _caption(methods))
    for method, theirs in zip(methods, papers, strict=True):
        cells = [Estimate.of(_values(method, score)) if ours else theirs.get(score) for score, ours in columns]
        table.rows.append([_marked(method), len(method.runs), *cells])
    yield table

    drawn = list(dict.fromkeys([scores[0], *(each for each in ("best_top1", "consistency") if each in scores)]))
    figure, axes = panels(title, len(drawn), 2, 0.8 + 0.42 * len(methods))
    for panel, score in zip(axes, drawn, strict=True):
        _bars(panel, methods, score, [each.get(score) for each in papers], pens)
        panel.set_title(f"{titles[score]} (%)")
        panel.set_yticks(range(len(methods)), [wrapped(_marked(each), 44) * (panel is axes[0]) for each in methods])
    marks = f"Bars are means, and dots are {'folds and seeds' if _has_folds(methods) else 'seeds'}."
    marks = (marks if has_spread(methods) else "Each bar is one run.") + " Diamonds are the paper's figures." * any(
        papers
    )
    if classes := len(_videos_by_class(methods[0])):
        axes[0].axvline(100 / classes, color=INK, lw=1.2, ls=(0, (3, 3)))
        axes[0].set_xlim(0, max(axes[0].get_xlim()[1], 110 / classes))
        marks += f" The dashed line is chance, one in {classes}."
    yield Picture(name, title, figure, marks)


def by_class(name: str, title: str, methods: Sequence[Tested], pens: Pens) -> Iterator[Table | Picture]:
    """Each class's main score: a chart of the best few methods, and a table of all."""
    score, counts = main_score(methods[0]), _videos_by_class(methods[0])
    if not counts or score is None:
        return
    title = f"{title}: {_TITLES[score]} by class"
    # A fold may lack a class.
    values = {
        method.label: [
            [100 * own[c][score] for run in method.runs if c in (own := run.results["per_class"])] for c in counts
        ]
        for method in methods
    }
    means = {label: np.array([np.mean(each) if each else np.nan for each in own]) for label, own in values.items()}
    best = [method.label for method in best_first(methods)[:_METHODS_BY_CLASS]]
    order = np.argsort(-means[best[0]], kind="stable")
    figure, (panel,) = panels(title, 1, 1, 4.2)
    handles = {}
    for place, label in enumerate(best):
        size = np.clip(400 / len(counts), 2, 9)
        x = np.arange(len(order)) + 0.12 * (place - (len(best) - 1) / 2)
        marks = panel.plot(x, means[label][order], "osD^"[place], ms=size, color=pens(label)["color"])
        handles[label] = marks[0]
    panel.set(ylim=(-4, 104), xlim=(-0.7, len(order) - 0.3), ylabel=f"{_TITLES[score]} (%)")
    panel.grid()
    if len(counts) <= NAMED_CLASSES:
        names = np.array(list(counts))[order].tolist()
        class_ticks(panel.xaxis, names, np.clip(620 / len(names), 6, 11), angle=30 if len(names) <= 20 else 90)
    else:
        panel.set_xlabel("Classes, easiest first")
    legend(figure, handles)
    which = f"The {len(best)} best of {len(methods)} methods. " if len(best) < len(methods) else ""
    yield Picture(name, title, figure, f"{which}Means over seeds, with the classes sorted by the best method's score.")

    table = Table(name, title, ["Class", medium(methods[0].steps[-1]).capitalize(), *values], [], folded=True)
    for place, (each, videos) in enumerate(counts.items()):
        table.rows.append([each, videos, *(Estimate.of(own[place]) for own in values.values())])
    yield table


def main_score(method: Tested) -> str | None:
    """Top-1 accuracy, or R@1."""
    return next((score for score in _TITLES if score in method.runs[0].results), None)


def best_first(methods: Sequence[Tested]) -> list[Tested]:
    """By the mean of the main score."""
    return sorted(methods, key=lambda method: -np.mean(_values(method, main_score(method) or "") or [0]))


def _videos_by_class(method: Tested) -> Counter[str]:
    """Over all folds."""
    counts: Counter[str] = Counter()
    for run in {run.fold: run for run in method.runs}.values():
        counts.update({name: own["videos"] for name, own in run.results.get("per_class", {}).items()})
    return counts


def _has_folds(methods: Sequence[Tested]) -> bool:
    return methods[0].runs[0].fold is not None


def _values(method: Tested, score: str) -> list[float]:
    """Each seed's percentage, or none unless every seed has one."""
    key = "consistency_error" if score == "consistency" else score
    is_wanted = score != "consistency" or medium(method.steps[-1]) != "images"
    if not (is_wanted and all(key in run.results for run in method.runs)):
        return []
    return [100 * (run.results[key] if key == score else 1 - run.results[key]) for run in method.runs]


def _paper_scores(method: Tested) -> dict[str, Estimate]:
    figures = reversed(paper.published(method.steps))
    return {
        score: Estimate(round(100 * value, 2), digits=1 if score == "consistency" else 2)
        for each in figures
        for score, value in each.scores.items()
    }


def _marked(method: Tested) -> str:
    return method.label + (" †" if method.steps[-1].get("seen_videos") else "")


def _caption(methods: Sequence[Tested]) -> str:
    results, plural = methods[0].runs[0].results, medium(methods[0].steps[-1])
    spread = (
        "mean ± standard deviation over seeds" if has_spread(methods) else "one seed each, so the spread is unknown"
    )
    notes = [f"Percent, on {results.get('videos')} test {plural}: {spread}."]
    if _has_folds(methods):
        videos = _videos_by_class(methods[0]).total()
        notes = [f"Percent, on {videos} {plural}, each scored in one fold: mean ± standard deviation over the runs."]
    if any(_values(method, "best_top1") for method in methods):
        notes.append("The best epoch is chosen on the test set, as the paper's is, so its score is too high.")
    if any(_values(method, "consistency") for method in methods):
        notes.append("Consistency is the mean cosine between the features of two time steps of a clip.")
    if any(method.steps[-1].get("seen_videos") for method in methods):
        notes.append(f"† Trained on some of the test {plural}, so its scores are too high.")
    return " ".join([*notes, paper.note([method.steps for method in methods])]).strip()


def _bars(panel: Axes, methods: Sequence[Tested], score: str, papers: list[Estimate | None], pens: Pens) -> None:
    for place, (method, theirs) in enumerate(zip(methods, papers, strict=True)):
        values = _values(method, score)
        if (ours := Estimate.of(values)) is None:
            continue
        panel.barh(place, ours.mean, 0.66, color=pens(method.label)["color"])
        if len(values) > 1:
            panel.plot(values, [place] * len(values), "o", ms=5, mfc="white", mec=INK, mew=0.8)
        if theirs is not None:
            (mark,) = panel.plot(theirs.mean, place, "D", ms=6, color=INK, mec="white", mew=0.8)
            panel.legend([mark], ["Paper"], loc="lower right", bbox_to_anchor=(1, 1), borderpad=0, handletextpad=0)
        end = max(*values, theirs.mean if theirs else 0)
        text = str(ours) if theirs is None else f"{ours} (paper {theirs})"
        panel.annotate(text, (end, place), (7, 0), textcoords="offset points", va="center", bbox=_OVER_LINES)
    panel.margins(x=0.35)
    panel.set_xticks([tick for tick in panel.get_xticks() if 0 <= tick <= min(100, panel.get_xlim()[1])])
    panel.set(ylim=(len(methods) - 0.4, -0.6), xlim=(0, None))
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="x")
