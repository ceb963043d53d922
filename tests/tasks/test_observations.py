"""Any observation space, in the task's own form; and tasks that misbehave."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Text, Tuple

import mbrl
from tests.helpers import assert_same_run, train_tiny
from tests.toy_tasks import Clock, Point

SPACES = [
    Discrete(4, start=2),
    MultiDiscrete([2, 3]),
    MultiBinary(3),
    Box(-1, 1, ()),
    Box(-1, 1, (2, 3)),
    Box(0, 9, (2,), int),
    Tuple([Discrete(3), Box(-1, 1, (2,))]),
    Dict([("z", Box(-1, 1, (1, 2))), ("a", Dict(inner=Discrete(2)))]),
    OneOf([Discrete(2), Box(-1, 1, (2,))]),
    Text(3, charset="ab"),
]


class Sampled(gym.Env):
    action_space = Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(99)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.reset()[0], float(action[0]), False, False, {}


def structure(value):
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: structure(part) for key, part in parts}
    return np.shape(value)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_observations_come_and_go_in_the_tasks_own_form(space):
    run = train_tiny(lambda: gym.wrappers.TimeLimit(Sampled(space), 5), steps=50)
    seen = Sampled(space).reset(seed=0)[0]
    policy, model = mbrl.load_policy(run), mbrl.load_model(run)
    action = policy(seen)
    assert action == policy(gym.spaces.flatten(space, seen)[None].astype("f"))[0]
    (env := model.as_env()).reset(seed=0)
    for following in (model.predict(seen, action)[0], env.step(action)[0]):
        assert following in env.observation_space
        assert isinstance(space, OneOf) or structure(following) == structure(seen)


def test_a_policy_and_data_of_a_reduced_task_fit_the_plain_one():
    run = train_tiny("Ant-v5", steps=30, settings={"task.args.max_episode_steps": 5})
    seen, policy = gym.make("Ant-v5").reset(seed=0)[0], mbrl.load_policy(run)
    assert len(seen) == 105 and np.array_equal(policy(seen), policy(seen[:27]))


def test_a_vector_environment_is_refused_as_one():
    with pytest.raises(mbrl.InputError, match="vector environment"):
        train_tiny(lambda: gym.make_vec("Pendulum-v1", 2))


def test_equal_float64_bounds_give_that_action():
    def factory():
        env = Point()
        env.action_space = Box(np.array([-0.1, 0.3]), np.array([0.1, 0.3]), dtype=float)
        return gym.wrappers.TimeLimit(env, 5)

    action = mbrl.load_policy(train_tiny(factory, steps=50))([0, 1])
    assert action in factory().action_space and action[1] == 0.3


class PhysicsError(RuntimeError):
    pass


class Unstable(Clock):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 44:
            raise PhysicsError("the simulation is unstable")
        return super().step(action)


def test_a_blow_up_ends_its_episode_and_is_counted():
    run = train_tiny(Unstable)
    assert run.is_complete and sum(row.get("real/blow_ups", 0) for row in run.metrics) == 1
    data = mbrl.load_transitions(run)
    assert np.bincount(data["episode"]).tolist() == [10] * 4 + [3] + [10] * 5 + [6]
    assert (data["next_observation"] - data["observation"] == 1).all()


@pytest.mark.parametrize("held", [b"", 2**80, np.empty((0, 3)), {1: ()}], ids=repr)
def test_a_checkpoint_can_be_read_whatever_the_task_holds(held):
    def factory():
        (env := Clock()).held = held
        return env

    train_tiny(factory, "ppo", steps=50)
    resumed = mbrl.resume("run", 70, task=factory, quiet=True)
    assert_same_run(resumed, train_tiny(factory, "ppo", "straight", steps=70))


def test_a_task_that_was_edited_late_in_its_episode_is_another():
    def factory():
        env = gym.wrappers.TimeLimit(Point(), 60)
        prize = float(Path("prize").read_text())
        return gym.wrappers.TransformReward(env, lambda r: r + prize * (env._elapsed_steps == 60))

    Path("prize").write_text("1")
    train_tiny(factory, "ppo", steps=30)
    Path("prize").write_text("2")
    with pytest.raises(mbrl.InputError, match="another task"):
        train_tiny(factory, "ppo", steps=30)


def test_success_is_logged_at_the_last_step_and_at_any():
    class Passing(Clock):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": self.tick == 4}

    last = train_tiny(Passing, "ppo", steps=30).metrics[-1]
    assert (last["eval/success"], last["eval/success_once"]) == (0, 1)
