"""Control runs across their environments: table 4 and figure 5 of the self-prediction paper."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prednext_lightning.report import paper
from prednext_lightning.report.curves import Trained, band, mean_curve
from prednext_lightning.report.methods import Method, grouped, methods_of
from prednext_lightning.report.parts import MUTED, Estimate, Pens, Picture, Table, legend, panels
from prednext_lightning.report.runs import Evaluation, Training
from prednext_lightning.report.settings import environment

_SMOOTHED_POINTS = 50


@dataclass
class _Agent:
    """One method, with its runs and their returns `[seeds, evaluations]` in each environment."""

    label: str
    runs: dict[str, Trained]
    returns: dict[str, NDArray[Any]]

    def best(self, env: str) -> Estimate | None:
        """The maximum of the seed-averaged curve, with the seeds' spread at that point."""
        if env not in self.returns:
            return None
        return _estimate(self.returns[env][:, self.returns[env].mean(axis=0).argmax()])

    @property
    def scores(self) -> dict[str, float]:
        return {env: float(returns.mean(axis=0).max()) for env, returns in self.returns.items()}

    @property
    def settings(self) -> dict[str, Any]:
        return next(iter(self.runs.values())).steps[-1]


def average_gain(scores: Mapping[str, float], baseline: Mapping[str, float]) -> float:
    """The average performance gain in percent: `100 · mean over environments of (score / baseline - 1)`."""
    return 100 * statistics.fmean(scores[env] / baseline[env] - 1 for env in baseline)


def across_environments(trainings: Sequence[Training], pens: Pens) -> Iterator[Table | Picture]:
    """The table of returns and gains, the same at the last evaluation, and the normalised learning curves."""
    agents = _agents(trainings)
    envs = list({env: None for agent in agents for env in agent.returns})
    if not envs:
        return
    baseline, why_none = _baseline(agents, envs)
    compared = [agent for agent in agents if baseline is not None and _is_comparable(agent, baseline)]
    gains = {agent.label: average_gain(agent.scores, baseline.scores) for agent in compared if baseline}
    yield _best_table(agents, envs, gains, f"Gain is against {baseline.label}" if baseline else why_none)
    last: list[Any] = [
        [agent.label, *(_estimate(agent.returns[env][:, -1]) if env in agent.returns else None for env in envs)]
        for agent in agents
    ]
    caption = "The last evaluation, which no choice of the best one flatters. Mean ± standard deviation over seeds."
    yield Table("control last", "Control: last return", ["Method", *envs], last, caption)
    if baseline is not None:
        yield _normalised_curves(compared, baseline, pens)


def tested_policies(tested: Mapping[str, Sequence[Method[Evaluation]]]) -> Iterator[Table]:
    """What `prednext test` found for saved policies, by environment."""
    rows: list[Any] = [
        [
            env,
            each.label,
            len(each.runs),
            each.steps[-1]["episodes"],
            _estimate([r.results["return"] for r in each.runs]),
        ]
        for env, methods in tested.items()
        for each in methods
    ]
    if rows:
        header = ["Environment", "Method", "Seeds", "Episodes", "Return"]
        yield Table("control tests", "Control: saved policies", header, rows, "Mean ± standard deviation over seeds.")


def _agents(trainings: Sequence[Training]) -> list[_Agent]:
    """Runs are one method if they differ only in their seeds and environments."""
    stripped, originals = [], {}
    for run in trainings:
        env = environment(run.steps[-1])
        steps = [{name: value for name, value in run.steps[-1].items() if not name.startswith("model.env")}]
        stripped.append(replace(run, steps=steps, seeds=(*run.seeds, hash(env))))
        originals[id(stripped[-1])] = run
    agents = []
    for method in methods_of(stripped):
        by_env = grouped((originals[id(run)] for run in method.runs), lambda run: environment(run.steps[-1]))
        runs = {env: Method(method.label, each) for env, each in by_env.items()}
        returns = {env: curve[1] for env, each in runs.items() if (curve := mean_curve(each, "return", math.inf))}
        agents.append(_Agent(method.label, runs, returns))
    return [agent for agent in agents if agent.returns]


def _baseline(agents: Sequence[_Agent], envs: Sequence[str]) -> tuple[_Agent | None, str]:
    whole = (each for each in agents if each.settings["model.framework"] == "ann" and len(each.returns) == len(envs))
    baseline = next(whole, None)
    if baseline is None:
        return None, "A gain needs a run of the ann framework in every environment"
    if min(baseline.scores.values()) <= 0:
        return None, "A gain is a ratio, which needs ANN returns above 0"
    return baseline, ""


def _is_comparable(agent: _Agent, baseline: _Agent) -> bool:
    same_length = all(agent.settings[name] == baseline.settings[name] for name in ("steps", "model.evaluate_every"))
    return same_length and agent.returns.keys() == baseline.returns.keys()


def _best_table(agents: Sequence[_Agent], envs: Sequence[str], gains: dict[str, float], gain_note: str) -> Table:
    papers = [{env: found[0] for env, each in a.runs.items() if (found := paper.published(each.steps))} for a in agents]
    printed = [env for env in envs if any(env in each for each in papers)]
    # The paper's gain is a mean over its four environments.
    has_paper_gain = [len(each) == len(envs) == 4 for each in papers]
    columns: dict[str, list[Any]] = {"Method": [agent.label for agent in agents]}
    counts = (sorted({len(each) for each in agent.returns.values()}) for agent in agents)
    columns["Seeds"] = [each[0] if len(each) == 1 else f"{each[0]} to {each[-1]}" for each in counts]
    for env in envs:
        columns[env] = [agent.best(env) for agent in agents]
        if env in printed:
            scores = (each[env].scores if env in each else None for each in papers)
            columns[f"{env}, paper"] = [each and Estimate(each["return"], each["spread"], 0) for each in scores]
    if gains:
        columns["Gain (%)"] = [Estimate.of([gains[a.label]], 2) if a.label in gains else None for a in agents]
        gain_note += ", for methods that ran as long in all its environments"
    if any(has_paper_gain):
        pairs = zip(papers, has_paper_gain, strict=True)
        columns["Gain (%), paper"] = [Estimate(e[envs[0]].scores["gain"], None, 2) if has else None for e, has in pairs]
    caption = f"The maximum of the curve averaged over seeds, ± their standard deviation there. {gain_note}. "
    caption += paper.note([each.steps for agent in agents for each in agent.runs.values()])
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("control best", "Control: best return", list(columns), rows, caption.strip())


def _normalised_curves(agents: Sequence[_Agent], baseline: _Agent, pens: Pens) -> Picture:
    title = "Control: normalised learning curves"
    figure, (panel,) = panels(title, 1, 1, 4.2)
    handles = {}
    for agent in agents:
        curves = {env: mean_curve(each, "return", _SMOOTHED_POINTS) for env, each in agent.runs.items()}
        lines = [(c[0] + 1, c[1].mean(axis=0) / baseline.scores[env]) for env, c in curves.items() if c is not None]
        steps = lines[0][0]
        mean = np.mean([np.interp(steps, *line) for line in lines], axis=0)
        x = 100 * steps / baseline.settings["steps"]
        handles[agent.label] = band(panel, x, 100 * mean[None], pens(agent.label), marked=len(x) <= 12)
    panel.axhline(100, color=MUTED, linewidth=1, linestyle=":")
    panel.set(xlabel=f"Share of the {baseline.settings['steps']:,} steps (%)", ylabel="Return (% of the ANN's best)")
    panel.set_xlim(left=0)
    panel.grid()
    legend(figure, handles)
    caption = f"Means over seeds and environments. Above {_SMOOTHED_POINTS} evaluations, neighbours are averaged."
    return Picture("control normalised", title, figure, caption)


def _estimate(by_seed: Any) -> Estimate | None:
    return Estimate.of(list(by_seed), digits=0 if np.abs(by_seed).max() >= 100 else 1)
