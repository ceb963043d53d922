from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import mbrl
from tests.helpers import POINT, train_tiny, weights
from tests.toy_tasks import Awkward, Point


def test_an_awkward_task_is_recorded_faithfully():
    run = train_tiny(Awkward, settings={"task.args.length": 5})
    rows = mbrl.load_transitions(run)
    assert rows["observation"][:7, 0].tolist() == [0, 1e6, 2e6, 3e6, 4e6, 0, 1e6]
    assert rows["next_observation"][4, 2].item() == pytest.approx(5e-5)
    assert rows["terminated"].sum() == 20
    env = Awkward()
    assert env.action_space.contains(mbrl.load_policy(run)(env.reset()[0]))


def test_one_step_episodes_with_lopsided_bounds_are_learned():
    settings = {"task.args.length": 1, "steps": 400, "learner.learning_rate": 0.01}
    run = train_tiny(Awkward, "ppo", settings=settings | {"real.steps": 40, "learner.epochs": 10})
    assert mbrl.load_policy(run)(Awkward().reset()[0])[0] == pytest.approx(2.8, abs=0.1)


def test_a_task_without_a_time_limit_is_evaluated_up_to_a_cut_off():
    run = train_tiny(Point, settings={"eval.max_steps": 17})
    assert run.metrics[-1]["eval/episode_length"] == 17


@pytest.mark.parametrize("method", ["dyna", "dyna-trpo", "dyna-sac"])
def test_the_rewards_scale_does_not_change_what_is_learned(method):
    small, large = (
        weights(train_tiny(POINT, method, f"run{k}", {"task.args.reward_scale": k, "steps": 50}))
        for k in (2**-10, 2**14)  # about 0.001 and 10,000, without rounding errors of their own
    )
    torch.testing.assert_close(small, large, atol=2e-3, rtol=0)


def test_reward_and_termination_functions_rule_the_cyber_data():
    run = train_tiny(
        reward=lambda state, action, following: 7 + 0 * action[:, 0],
        termination=lambda state, action, following: state[:, 1] > 0,
    )
    assert run.metrics[-1]["cyber/mean_reward"] == 7
    assert run.metrics[-1]["cyber/length"] == 1


def test_a_function_of_the_wrong_shape_is_refused():
    with pytest.raises(mbrl.InputError, match=r"reward function must .* \[rows\]"):
        train_tiny(reward=lambda state, action, following: state)


@pytest.mark.parametrize(
    ("attribute", "space", "message"),
    [
        ("observation_space", gym.spaces.Sequence(gym.spaces.Discrete(3)), "no fixed number"),
        ("action_space", gym.spaces.Box(-np.inf, np.inf, (1,)), "unbounded"),
        ("action_space", gym.spaces.Box(-1e10, 1e10, (1,)), "unbounded"),
    ],
)
def test_an_unsupported_space_is_refused_by_name(attribute, space, message):
    def factory():
        env = Point()
        setattr(env, attribute, space)
        return env

    with pytest.raises(mbrl.InputError, match=message):
        train_tiny(factory)
    assert not Path("run").exists()
