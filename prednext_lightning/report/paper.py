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
    """Some figures of one table, as fractions, and the settings that they stand for."""

    source: str
    scores: dict[str, float]
    protocol: list[Settings]


def published(steps: Sequence[Settings]) -> list[Published]:
    """The figures whose protocol these trainings and this test followed in every setting."""
    return [each for each in all_published() if _same_shape(steps, each) and not any(_departures(steps, each))]


def departures(steps: Sequence[Settings]) -> list[str]:
    """How the settings differ from the nearest protocol of these methods on this test set, if a paper has one."""
    candidates = [list(dict.fromkeys(_departures(steps, each))) for each in all_published() if _same_shape(steps, each)]
    return min(candidates, key=len, default=[])


@cache
def all_published() -> list[Published]:
    """Every figure in `configs/study/*_paper.yaml`."""
    found = []
    for path in sorted(_STUDIES.glob("*_paper.yaml")):
        paper = yaml.safe_load(path.read_bytes())
        for title, table in paper["tables"].items():
            for key, percentages in table["figures"].items():
                protocol = [
                    {name: value for part in step.split() for name, value in paper["settings"][part].items()}
                    for step in key.split(">")
                ]
                scores = {name: round(value / 100, 6) for name, value in zip(table["scores"], percentages, strict=True)}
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
