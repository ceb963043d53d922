"""What comes out of a run folder, of today's format and of the released one."""

import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mbrl
from mbrl.cli import main
from mbrl.config import methods
from mbrl.runs.checkpoint import read_checkpoint
from tests.helpers import ROOT, timeless, train_tiny
from tests.toy_tasks import Clock

# What each run's policy did for the observation (0.6, 0.8, −1), in the release that wrote it.
RELEASED = {"dyna": 0.17006345, "dyna-sac": 0.25550902, "multi-head": -0.09111223}
RELEASED |= {"hppo": -0.01796908}


def released(name):
    return mbrl.Run(shutil.copytree(ROOT / "tests/runs/format-1" / name, name))


@pytest.mark.parametrize("name", RELEASED)
def test_a_run_of_format_1_evaluates_resumes_and_reports(name, capsys):
    run = released(name)
    rows, steps = run.metrics, mbrl.analysis.load_curves(name)["real_steps"].tolist()
    assert mbrl.load_policy(run)([0.6, 0.8, -1]) == pytest.approx(RELEASED[name], abs=1e-6)
    assert main(["eval", name]) == 0
    assert f"return {run.final_return:,.1f}" in capsys.readouterr().out
    assert main(["resume", name, "--steps", "140"]) == 0
    assert run.metrics[: len(rows)] == rows and run.metrics[-1]["real_steps"] == 140
    assert run.config.precision == "float32"
    assert mbrl.analysis.load_curves(name)["real_steps"].tolist() == [*steps, 140]
    assert main(["report", name]) == 0


@pytest.mark.parametrize("name", ["dyna", "dyna-sac", "multi-head"])
def test_a_released_model_predicts_and_is_diagnosed(name):
    run = released(name)
    model, data = mbrl.load_model(run), mbrl.load_transitions(run)
    following, _, terminated = model.predict(data["observation"], data["action"])
    assert np.abs(following - data["next_observation"]).mean() < 0.3 and not terminated.any()
    assert model.time_limit == run.config.task.args["max_episode_steps"]
    assert main(["diagnose", name]) == 0


def test_the_checkpoint_keeps_the_keys_of_format_2():
    def keys(state, path=""):
        inner = state.items() if isinstance(state, dict) else ()
        inner = enumerate(state) if isinstance(state, list) else inner
        skipped = ("data", "log", "plans")
        found = (keys(item, f"{path}/{key}") for key, item in inner if key not in skipped)
        return {path}.union(*found)

    kept = mbrl.Run(shutil.copytree(ROOT / "tests/runs/format-2/dyna-mpc", "kept"))
    new = mbrl.train("Pendulum-v1", "dyna-mpc", settings=kept.info["overrides"], quiet=True)
    old_keys, new_keys = (keys(read_checkpoint(run)[0]) for run in (kept, new))
    assert len(old_keys) > 200 and old_keys <= new_keys
    assert mbrl.evaluate(kept) == [pytest.approx(kept.final_return, rel=0.05)]
    assert mbrl.resume(kept, 140, quiet=True).is_complete


def test_a_released_runs_episode_ends_are_inferred():
    data = mbrl.load_transitions(released("hppo"))
    assert np.flatnonzero(data["truncated"]).tolist() == [29, 59, 89]
    data = mbrl.load_transitions(released("multi-head"))  # three heads, and a buffer that is full
    within = data["episode"][1:] == data["episode"][:-1]
    assert (data["observation"][1:] == data["next_observation"][:-1]).all(1).tolist() == [*within]
    assert len(data["reward"]) == 90 and np.bincount(data["episode"]).max() == 12
    assert data["truncated"].sum() == 6


def test_a_released_command_is_not_refused_because_a_default_has_moved(monkeypatch):
    run = released("dyna")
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
    old = released("hppo")
    mbrl.train("Pendulum-v1", "hppo", seed=1, settings=old.info["overrides"], quiet=True)
    assert set(mbrl.analysis.load_curves(".")["method"]) == {"hppo"}


@pytest.mark.parametrize("settings", [{}, {"schedule.kind": "multi-head", "real.capacity": 65}])
def test_transitions_mark_real_ends_only_and_keep_episodes_together(settings):
    data = mbrl.load_transitions(
        train_tiny(Clock, steps=103, settings=settings | {"real.steps": 7})
    )
    tick, within = data["next_observation"][:, 0], np.diff(data["episode"]) == 0
    assert len(tick) == settings.get("real.capacity", 103)
    assert data["truncated"].tolist() == (tick == 10).tolist()
    assert (np.diff(tick)[within] == 1).all() and (np.diff(data["episode"]) >= 0).all()
    assert data["episode"][-1] + 1 == data["truncated"].sum() + (3 if settings else 1)


@pytest.mark.filterwarnings("ignore:.*(infinity|render modes|symmetric and normalized)")
@pytest.mark.parametrize(
    ("task", "method", "limit"),
    [("Hopper-v5", "dyna", 1000), ("CartPole-v1", "dyna-ppo-kl", 500), (Clock, "dyna", 10)],
)
def test_a_model_is_a_gymnasium_environment(task, method, limit):
    run = train_tiny(task, method)
    model, data = mbrl.load_model(run), mbrl.load_transitions(run)
    check_env(env := model.as_env())
    assert env.action_space == (gym.make(task) if isinstance(task, str) else task()).action_space
    assert model.time_limit == limit
    starts = data["observation"][np.diff(data["episode"], prepend=-1) > 0]
    assert env.reset(seed=1)[0].tolist() in starts.tolist()
    following, reward, terminated = model.predict(data["observation"], data["action"])
    assert following.shape == data["observation"].shape and reward.shape == terminated.shape
    assert terminated.any() == (task != Clock)


def test_stable_baselines3_trains_in_the_model():
    ppo = pytest.importorskip("stable_baselines3").PPO
    agent = ppo("MlpPolicy", mbrl.load_model(train_tiny()).as_env(), n_steps=64, seed=0).learn(64)
    assert {episode["l"] for episode in agent.ep_info_buffer} == {15}


def test_a_given_reward_is_given_again_or_its_absence_is_said(caplog):
    def seven(state, action, following):
        return 7 + 0 * action[:, 0]

    run = train_tiny(reward=seven)
    assert mbrl.load_model(run, reward=seven).predict([0, 1], [0])[1] == 7
    assert mbrl.load_model(run).predict([0, 1], [0])[1] < 0
    assert "Without reward=" in caplog.text
    with pytest.raises(mbrl.InputError, match=r"observations \[rows, 2\]"):
        mbrl.load_model(run).predict([[0, 1, 2]], [[0]])


def test_evaluate_takes_a_factory_again_and_changes_nothing():
    run = train_tiny(Clock)
    log = timeless(run)
    assert mbrl.evaluate(run, 3, task=Clock) == [55] * 3 and timeless(run) == log
    with pytest.raises(mbrl.InputError, match="Pass it again"):
        mbrl.evaluate(run)
    with pytest.raises(mbrl.InputError, match="observation size is 1, not 3"):
        mbrl.evaluate(run, task=lambda: gym.make("Pendulum-v1"))


def test_help_shows_the_chosen_methods_settings_and_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help", "dm_control/cheetah-run-v0", "--method", "sac"])
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert lines["--agent.hidden"].endswith("[128,128]")
    assert lines["--task.action_repeat"].endswith("[2]")
    assert not {"--ppo.clip", "--model.members", "--learner.minibatch"} & lines.keys()
    assert not list(Path().iterdir())
