"""Run folders that earlier releases wrote: format 1 by ea6cc25, 2 by 05bc129, 3 by e77ab49."""

import shutil

import numpy as np
import pytest

import mbrl
from examples.my_model import Linear
from examples.my_policy import Residual
from mbrl.cli import main
from mbrl.config import methods
from mbrl.store.checkpoint import read_checkpoint
from mbrl.store.migration.settings import lost
from mbrl.store.saved import SavedRun
from tests.helpers import ROOT

# What each run did for this observation, in the release that wrote it.
OBSERVATION = [0.6, 0.8, -1]
ACTIONS = {"1/dyna": 0.17006345, "1/dyna-sac": 0.25550902, "1/multi-head": -0.09111223}
ACTIONS |= {"1/hppo": -0.01796908, "2/dyna": -0.1642648, "2/own-parts": 0.00612769}
ACTIONS |= {"3/dyna": 0.2322276}
PREDICTIONS = {  # the next observation and the reward, for the action 0.5
    "2/dyna": [0.5881351, 0.80279684, -0.95655084, -5.4713836],
    "2/own-parts": [0.48094535, 0.96808594, -0.31152156, -0.19540456],
    "2/pets": [0.58330804, 0.79520863, -0.9720194, -5.499472],
    "3/dyna": [0.4886845, 0.89587075, -0.32619914, 0.3183999],
}
PLANNERS = ["2/dyna-mpc", "2/pets"]
ALL = [*ACTIONS, "2/multi-head", "3/learned-end", *PLANNERS]


def released(name):
    return mbrl.Run(shutil.copytree(ROOT / f"tests/runs/format-{name}", "old"))


@pytest.mark.parametrize("name", ALL)
def test_it_evaluates_as_before_resumes_and_reports(name):
    run = released(name)
    rows, steps = run.metrics, mbrl.analysis.load_curves("old")["real_steps"].tolist()
    gain = np.mean(mbrl.evaluate(run, trust=True)) - run.final_return
    # A planner's model is as it was, but its search no longer adds noise to the rewards.
    assert gain > 0 if name in PLANNERS else abs(gain) < 1e-3
    assert main(["resume", "old", "--steps", "140", "--trust"]) == 0
    assert run.metrics[: len(rows)] == rows and run.metrics[-1]["real_steps"] == 140
    assert run.config.task.matrix_as == "vector"  # as its release read one
    assert run.config.precision == "float32" and read_checkpoint(run)[0]["format"] == 4
    assert mbrl.analysis.load_curves("old")["real_steps"].tolist() == [*steps, 140]
    assert main(["report", "old"]) == 0


@pytest.mark.parametrize("name", ACTIONS)
def test_its_policy_acts_as_before(name):
    run, own = released(name), {"policy": Residual} if "own" in name else {}
    for path in (run, run.policy_file):
        assert mbrl.load_policy(path, **own)(OBSERVATION) == pytest.approx(ACTIONS[name], abs=1e-6)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_its_model_predicts_as_before(name):
    model = mbrl.load_model(released(name), Linear if "own" in name else None)
    following, reward, _ = model.predict(OBSERVATION, [0.5])
    assert [*following, reward] == pytest.approx(PREDICTIONS[name], abs=1e-5)


@pytest.mark.parametrize("name", ["1/dyna", "1/dyna-sac", "1/multi-head", "2/multi-head", "2/pets"])
def test_its_model_fits_its_data_and_is_diagnosed(name):
    run = released(name)
    model, data = mbrl.load_model(run), mbrl.load_transitions(run)
    following, _, _ = model.predict(data["observation"], data["action"])
    assert np.abs(following - data["next_observation"]).mean() < 0.3
    assert model.time_limit == run.config.task.args["max_episode_steps"]
    assert main(["diagnose", "old"]) == 0


@pytest.mark.parametrize("name", ["1/dyna", "2/dyna", "3/learned-end"])
def test_it_lends_its_settings_and_its_weights(name):
    run = released(name)
    new = mbrl.train(None, steps=30, config=run.config_file, init_from=run, quiet=True)
    assert new.metrics[0]["eval/return"] == pytest.approx(run.final_return, rel=1e-5)


def test_it_says_once_which_of_its_settings_are_gone(caplog):
    run = released("2/dyna")
    for steps in (120, 140):
        mbrl.resume(run, steps, quiet=True)
    assert caplog.text.count("goes on without max_stake, foresight") == 1
    assert run.metrics[-1]["agent/discount"] == 0.98


def test_a_run_without_a_model_misses_none_of_its_settings():
    assert lost({"model.enabled": False, "vg.target_rate": 0.5, "max_stake": 1}) == ["max_stake"]


def test_a_released_runs_episode_ends_are_inferred():
    data = mbrl.load_transitions(released("1/hppo"))
    assert np.flatnonzero(data["truncated"]).tolist() == [29, 59, 89]
    shutil.rmtree("old")
    data = mbrl.load_transitions(released("1/multi-head"))  # three heads, and a buffer that is full
    within = data["episode"][1:] == data["episode"][:-1]
    assert (data["observation"][1:] == data["next_observation"][:-1]).all(1).tolist() == [*within]
    assert len(data["reward"]) == 90 and np.bincount(data["episode"]).max() == 12
    assert data["truncated"].sum() == 6


def test_a_released_command_is_not_refused_because_a_default_has_moved(monkeypatch):
    run = released("1/dyna")
    monkeypatch.setitem(methods.METHODS["dyna"].settings, "vg.temperature", 0.5)
    run.policy_file.unlink()  # so that there is something left to do
    command = run.info["overrides"]
    before = run.config
    assert mbrl.train("Pendulum-v1", out=run.path, settings=command).config == before
    assert run.is_complete
    without = {key: value for key, value in command.items() if key != "model.updates"}
    for settings in (without, command | {"precision": "bfloat16"}):
        with pytest.raises(mbrl.InputError, match="other settings"):
            mbrl.train("Pendulum-v1", out=run.path, settings=settings)


def test_released_and_new_seeds_are_pooled():
    old = released("1/hppo")
    mbrl.train("Pendulum-v1", "hppo", seed=1, settings=old.info["overrides"], quiet=True)
    assert set(mbrl.analysis.load_curves(".")["method"]) == {"hppo"}


@pytest.mark.parametrize(
    ("name", "following"),
    [
        ("3/learned-end", [0.00326805, 0.11465796, 0.16386543, 0.17937958]),
        ("3/planned-end", [0.00314728, 0.11577301, 0.15988521, 0.20384054]),
    ],
)
def test_a_learned_termination_is_fitted_anew_beside_the_same_dynamics(name, following):
    run = released(name)
    model = mbrl.load_model(run)
    predicted, _, ended = model.predict([[0, 0.1, 0, 0.5], [0, 0.3, 0, 0.5]], [[0.5], [0.5]])
    assert predicted[0].tolist() == pytest.approx(following, abs=1e-5)
    assert ended.tolist() == [False, True]
    assert mbrl.resume(run, 120, quiet=True).is_complete


def test_a_released_planner_foresees_its_ends_or_says_why_not(caplog):
    run = released("3/planned-end")
    saved = SavedRun(run)
    assert saved.cyber_env(saved.exported["env"]).model.termination.is_fitted and not caplog.text
    assert mbrl.load_policy(shutil.copy(run.policy_file, "."))([0, 0, 0, 0]).shape == (1,)
    assert "foresees no end" in caplog.text
