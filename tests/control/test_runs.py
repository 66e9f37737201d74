import csv

import numpy as np
import pytest
import torch

from prednext_lightning import TD3, load_backbone
from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF
from tests import toy
from tests.commands.shell import CPU, LAST, prednext, results
from tests.control.support import small_td3

SMALL = "--model.hidden [8] --model.random_steps 20 --model.batch_size 8 --trainer.enable_progress_bar false"


@pytest.fixture(autouse=True)
def _no_compiling(monkeypatch):
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")


def logged(folder, column):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    return {int(row["step"]): float(row[column]) for row in rows if row[column]}


@pytest.mark.parametrize(("framework", "stop"), [("vanilla", 9), ("proxy", 6), ("ann", 3)])
def test_a_resume_equals_an_unbroken_run_with_its_buffer_and_its_episode(framework, stop, tmp_path):
    def fit(folder, **options):
        torch.manual_seed(0)
        model = small_td3(framework, evaluate_every=6, buffer_size=45)
        options |= {"max_epochs": None, "max_steps": 15, "checkpoint_minutes": 0}
        toy.trainer(tmp_path / folder, **options).fit(model, ckpt_path="last")
        return model

    with pytest.raises(ConnectionAbortedError):
        fit("broken", callbacks=[toy.StopAt(stop)])
    assert Checkpoint.read(tmp_path / "broken" / LAST).progress["step"] == stop
    resumed, whole = fit("broken"), fit("whole")
    toy.assert_same_state(resumed.state_dict(), whole.state_dict())
    toy.assert_same_state(resumed.explorer.state_dict(), whole.explorer.state_dict())
    assert resumed.provenance.history == whole.provenance.history
    assert logged(tmp_path / "broken", "return") == logged(tmp_path / "whole", "return")
    assert list(logged(tmp_path / "whole", "return")) == [5, 11, 14]


def test_the_command_line_trains_continues_and_tests_a_policy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    command = ["fit", "--model", "TD3", "--model.env", "Drift-v0", "--model.neuron.self_prediction", "true"]
    prednext(*command, *SMALL.split(), *CPU, "--trainer.max_steps", 4)
    run = tmp_path / "runs/TD3-Drift-v0"
    prednext("fit", "--ckpt_path", run / LAST, *CPU, "--trainer.max_steps", 6)
    assert Checkpoint.read(run / LAST).progress["experience"]["added"] == 26
    prednext("test", "--ckpt_path", run / LAST, "--model.test_episodes", 35, *CPU)
    found = results(run)
    assert (found["episodes"], len(set(found["returns"]))) == (35, 35)
    assert found["return"] == pytest.approx(np.mean(found["returns"]))

    policy = TD3.load_from_checkpoint(run / LAST)
    neuron = policy.actor.sn[0]
    assert (type(neuron), neuron.self_prediction, neuron.v_threshold, neuron.surrogate) == (
        PLIF,
        True,
        0.5,
        "rectangle",
    )
    assert (neuron.decay_input, neuron.detach_reset, neuron.tau.item()) == (False, False, pytest.approx(4, abs=0.01))
    assert policy.act(np.zeros(3)).shape == (2,)
    with pytest.raises(InputError, match="control policy"):
        load_backbone(run / LAST)
    with pytest.raises(SystemExit):
        prednext("fit", "--ckpt_path", run / LAST, "--model.discount", 0.5, *CPU)
    assert "model.discount was 0.99 and is now 0.5" in capsys.readouterr().err


@pytest.mark.parametrize("predicts", [False, True])
@pytest.mark.parametrize("kind", [IF, LIF, PLIF, CLIF])
def test_every_neuron_serves_and_comes_back_from_a_checkpoint(kind, predicts, tmp_path):
    torch.manual_seed(0)
    model = small_td3(neuron=kind(self_prediction=predicts))
    toy.trainer(tmp_path, max_steps=2, precision="bf16-mixed").fit(model)
    observations, loaded = torch.randn(50, 3), TD3.load_from_checkpoint(tmp_path / LAST)
    assert model.actor.encoder.mean.grad.any()
    assert torch.equal(loaded(observations), model(observations))
    assert (loaded.actor.sn[0].rule, loaded.actor.sn[0].leakage()) == (
        model.actor.sn[0].rule,
        model.actor.sn[0].leakage(),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "CartPole-v1"}, r"continuous actions, and CartPole-v1 has Discrete\(2\)"),
        ({"env_options": {"actions": "whole"}}, "continuous actions.*int64"),
        ({"env_options": {"actions": "unbounded"}}, r"Drift-v0 has the unbounded Box\(0.0, inf"),
        ({"env": "Endless-v0"}, "no time limit"),
        ({"env": "Hoper-v4"}, "Did you mean: `Hopper`"),
        ({"framework": "ann", "neuron": LIF()}, "ReLU actor"),
        ({"discount": 1.5}, "discount must be at least 0 and at most 1"),
        ({"batch_size": 0}, "batch_size must be at least 1"),
    ],
)
def test_what_td3_cannot_do_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        TD3(**{"env": "Drift-v0"} | options)


@pytest.mark.parametrize("env", ["Ant-v4", "HalfCheetah-v4", "Hopper-v4", "Walker2d-v4"])
def test_a_mujoco_task_resumes_in_mid_episode(env, tmp_path):
    pytest.importorskip("mujoco")
    experience = []
    for folder, steps in ("broken", 2), ("broken", 4), ("whole", 4):
        torch.manual_seed(0)
        options = {"random_steps": 33, "hidden": (8,), "batch_size": 4, "evaluation_episodes": 1}
        model = TD3(env, env_options={"max_episode_steps": 20}, **options)
        toy.trainer(tmp_path / folder, max_steps=steps).fit(model, ckpt_path="last")
        experience.append(model.explorer.state_dict())
    toy.assert_same_state(*experience[1:])


@pytest.mark.parametrize(
    ("options", "change"),
    [({}, "was 5 and is now unset"), ({"max_episode_steps": 5, "actions": "bounded"}, "actions was unset")],
)
def test_a_resume_refuses_an_added_or_dropped_option_of_the_environment(options, change, tmp_path):
    toy.trainer(tmp_path, max_steps=1, log_every_n_steps=0).fit(small_td3(env_options={"max_episode_steps": 5}))
    with pytest.raises(InputError, match=f"{change}.*without --ckpt_path"):
        toy.trainer(tmp_path, max_steps=2).fit(small_td3(env_options=options), ckpt_path="last")
