"""Run folders that earlier releases wrote: format 1 by ea6cc25, and format 2 by 05bc129."""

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
from tests.helpers import ROOT

# What each run did for this observation, in the release that wrote it.
OBSERVATION = [0.6, 0.8, -1]
ACTIONS = {"1/dyna": 0.17006345, "1/dyna-sac": 0.25550902, "1/multi-head": -0.09111223}
ACTIONS |= {"1/hppo": -0.01796908, "2/dyna": -0.1642648, "2/own-parts": 0.00612769}
PREDICTIONS = {  # the next observation and the reward, for the action 0.5
    "2/dyna": [0.5881351, 0.80279684, -0.95655084, -5.4713836],
    "2/own-parts": [0.48094535, 0.96808594, -0.31152156, -0.19540456],
    "2/pets": [0.58330804, 0.79520863, -0.9720194, -5.499472],
}
PLANNERS = ["2/dyna-mpc", "2/pets"]
ALL = [*ACTIONS, "2/multi-head", *PLANNERS]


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
    assert run.config.precision == "float32" and read_checkpoint(run)[0]["format"] == 3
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


@pytest.mark.parametrize("name", ["1/dyna", "2/dyna"])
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
