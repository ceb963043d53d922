"""What comes out of a run folder."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mbrl
from mbrl.cli import main
from tests.helpers import needs_control_suite, timeless, train_tiny
from tests.toy_tasks import Clock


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


@needs_control_suite
def test_help_shows_the_chosen_methods_settings_and_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help-all", "dm_control/cheetah-run-v0", "--method", "sac"])
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert lines["--agent.hidden"].endswith("[128,128]")
    assert lines["--task.action_repeat"].endswith("[2]")
    assert not {"--ppo.clip", "--model.members", "--learner.minibatch"} & lines.keys()
    assert "offpolicy:" in lines and not list(Path().iterdir())


def test_plain_help_shows_a_dozen_settings(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    assert capsys.readouterr().out.split("settings of dyna")[1].count("\n  --") == 12


def test_a_given_function_that_nothing_can_stand_in_for_must_be_given_again():
    def always(state, action, following):
        return action[:, 0] < 9

    run = train_tiny(method="pets", steps=30, termination=always)
    assert mbrl.load_model(run, termination=always).predict([0, 1], [0])[2]
    for load in (mbrl.load_model, mbrl.load_policy):
        with pytest.raises(mbrl.InputError, match="Pass it again as termination="):
            load(run)
