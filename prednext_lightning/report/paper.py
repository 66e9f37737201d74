"""The papers' own figures, for the runs that followed their protocol."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from prednext_lightning.report.methods import shown
from prednext_lightning.report.settings import Settings

_STUDIES = Path(__file__).parent.parent / "configs" / "study"


class Published(NamedTuple):
    """Some figures of one table, as a test would give them, and the settings that they stand for."""

    source: str
    scores: dict[str, float]
    protocol: list[Settings]


def published(steps: Sequence[Settings]) -> list[Published]:
    """The figures whose protocol these trainings and this test followed in every setting."""
    return [each for each in all_published() if _same_shape(steps, each) and not any(_departures(steps, each))]


def nearest(steps: Sequence[Settings]) -> Published | None:
    """Of the figures for these methods on this test set, the one whose protocol differs in the fewest settings."""
    candidates = (each for each in all_published() if _same_shape(steps, each))
    return min(candidates, key=lambda each: len(set(_departures(steps, each))), default=None)


def departures(steps: Sequence[Settings]) -> list[str]:
    """How the settings differ from the `nearest` protocol, if a paper has one."""
    figure = nearest(steps)
    return [] if figure is None else list(dict.fromkeys(_departures(steps, figure)))


def note(chains: Sequence[Sequence[Settings]]) -> str:
    """For a table's caption: where the paper's figures come from, or why these methods have none."""
    if sources := dict.fromkeys(each.source for steps in chains for each in published(steps)[:1]):
        return f"The paper's figures stand where the protocol is the same; they are from {'; '.join(sources)}."
    if reasons := min(filter(None, map(departures, chains)), key=len, default=[]):
        more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
        return f"The paper's figures are left out, since its protocol differs: {'; '.join(reasons[:3])}{more}."
    return ""


@cache
def all_published() -> list[Published]:
    """Every figure in `configs/study/*_paper.yaml`."""
    found = []
    for path in sorted(_STUDIES.glob("*_paper.yaml")):
        paper = yaml.safe_load(path.read_bytes())
        for title, table in paper["tables"].items():
            for key, printed in table["figures"].items():
                protocol = [
                    {name: value for part in step.split() for name, value in paper["settings"][part].items()}
                    for step in key.split(">")
                ]
                scale = 100 if table.get("percent", True) else 1
                scores = {name: round(value / scale, 6) for name, value in zip(table["scores"], printed, strict=True)}
                found.append(Published(f"{title} of {paper['paper']}", scores, protocol))
    return found


def _same_shape(steps: Sequence[Settings], figure: Published) -> bool:
    def shape(chain: Sequence[Settings]) -> list[Any]:
        return [*(step.get("model") for step in chain), chain[-1].get("data.name")]

    return shape(steps) == shape(figure.protocol)


def _departures(steps: Sequence[Settings], figure: Published) -> Iterator[str]:
    for step, required in zip(steps, figure.protocol, strict=True):
        for name, wanted in required.items():
            value = step.get(name)
            if not isinstance(wanted, dict):
                fault = value != wanted and f"not {shown(wanted)}"
            elif "at_least" in wanted:
                fault = (value or 0) < wanted["at_least"] and f"under {wanted['at_least']}"
            else:
                fault = not re.fullmatch(wanted["matches"], str(value), re.IGNORECASE) and "not the paper's"
            if fault:
                yield f"{name} is {shown(value)}, {fault}"
