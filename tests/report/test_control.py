"""Table 4 of the self-prediction paper, from run folders whose curves peak at its returns."""

import csv

import pytest

from prednext_lightning import TD3, specs
from prednext_lightning.commands.report import report
from prednext_lightning.neurons import PLIF
from prednext_lightning.report.control import average_gain
from tests.report.fake_runs import skip_rendering, write_run

ENVS = ("Ant-v4", "HalfCheetah-v4", "Hopper-v4", "Walker2d-v4")
TABLE_4 = {
    "ANN": ((4932, 10554, 3349, 4050), 0),
    "Vanilla PLIF": ((4912, 9252, 3414, 4003), -2.99),
    "Vanilla S-PLIF": ((4981, 9828, 3462, 4271), 0.74),
    "Proxy PLIF": ((5259, 9219, 3384, 4445), 1.20),
    "Proxy S-PLIF": ((5527, 9405, 3380, 4497), 3.28),
}


def write_policy(folder, name, env, seed, curve, steps=1_000_000):
    neuron = None if name == "ANN" else PLIF(self_prediction="S-" in name)
    model = specs.describe(TD3("Pendulum-v1", name.split()[0].lower(), neuron))
    model["init_args"]["env"] = env
    training = {"model": model, "optimiser": {"lr": 3e-4}, "seed": seed, "steps": steps, "epochs": steps / 5000}
    metrics = "step,return\n" + "".join(f"{steps * n // len(curve) - 1},{y}\n" for n, y in enumerate(curve, 1))
    content = {"format_version": 1, "return": curve[-1], "episodes": 10, "model": model, "history": [training]}
    write_run(folder / f"{name}-{env}-{seed}", content, metrics)


def table(folder, name):
    return {row["Method"]: row for row in csv.DictReader((folder / f"tables/{name}.csv").read_text().splitlines())}


@pytest.mark.parametrize("name", TABLE_4)
def test_the_papers_returns_give_its_gains(name):
    scores, baseline = (dict(zip(ENVS, TABLE_4[each][0], strict=True)) for each in (name, "ANN"))
    assert average_gain(scores, baseline) == pytest.approx(TABLE_4[name][1], abs=0.01)


def test_the_report_takes_the_peak_of_the_mean_curve_and_stands_beside_the_paper(tmp_path, monkeypatch):
    skip_rendering(monkeypatch)
    for name, (returns, _) in TABLE_4.items():
        for env, peak in zip(ENVS, returns, strict=True):
            # Each seed's own peak is higher, and comes at another time.
            write_policy(tmp_path / "runs", name, env, 0, [peak + 900, peak + 10, 100])
            write_policy(tmp_path / "runs", name, env, 1, [0, peak - 10, peak + 900])
    report([tmp_path / "runs"], tmp_path / "out")
    best, last = table(tmp_path / "out", "control_best"), table(tmp_path / "out", "control_last")
    for name, (returns, gain) in TABLE_4.items():
        assert [(float(best[name][env]), float(best[name][f"{env}, paper"])) for env in ENVS] == [
            (r, r) for r in returns
        ]
        assert (float(best[name]["Gain (%)"]), float(best[name]["Gain (%), paper"])) == pytest.approx(
            (gain, gain), abs=0.01
        )
        assert float(last[name]["Ant-v4"]) == (returns[0] + 1000) / 2
    assert (tmp_path / "out/figures/control_normalised.png").exists()


@pytest.mark.parametrize(("baseline", "steps"), [(-200, 1000), (200, 2000)])
def test_no_gain_against_a_negative_baseline_or_a_run_of_another_length(tmp_path, monkeypatch, baseline, steps):
    if baseline < 0:  # The other case has every kind of figure.
        skip_rendering(monkeypatch)
    write_policy(tmp_path / "runs", "ANN", "Pendulum-v1", 0, [baseline], 1000)
    write_policy(tmp_path / "runs", "Proxy PLIF", "Pendulum-v1", 0, [-100], steps)
    report([tmp_path / "runs"], tmp_path / "out")
    row = table(tmp_path / "out", "control_best")["Proxy PLIF"]
    assert float(row["Pendulum-v1"]) == -100 and not row.get("Gain (%)")
