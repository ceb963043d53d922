import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import mbrl
from tests.helpers import train_tiny

SPACES = [
    Discrete(3, start=-1),
    MultiDiscrete([[3, 2], [2, 4]], start=[[1, 0], [0, 0]]),
    MultiBinary(3),
    Box(0, 4, (2,), int),
    Dict([("z", Discrete(2)), ("a", Box(2, 3, (2,))), ("m", Dict(inner=MultiBinary(2)))]),
    Tuple([Box(-1, 1, (1,)), Discrete(4)]),
]


class Match(gym.Env):
    """Pays for how close the action is to a fixed one."""

    observation_space = Box(-1, 1, (1,))

    def __init__(self, space):
        self.action_space = space
        space.seed(0)
        self.wanted = gym.spaces.flatten(space, space.sample())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1).astype("f"), {}

    def step(self, action):
        assert action in self.action_space
        miss = np.abs(gym.spaces.flatten(self.action_space, action) - 1.0 * self.wanted).sum()
        return self.reset()[0], -miss, False, False, {}


def matching(space):
    return lambda: gym.wrappers.TimeLimit(Match(space), 5)


@pytest.mark.parametrize("space", SPACES, ids=lambda space: type(space).__name__)
@pytest.mark.parametrize("method", ["dyna", "dyna-mpc", "pets", "dyna-hppo"])
def test_actions_come_and_go_in_the_tasks_own_form(space, method):
    run = train_tiny(matching(space), method, steps=50)
    action = mbrl.load_policy(run)([0.5])
    env = mbrl.load_model(run).as_env()
    env.reset(seed=0)
    assert action in space and env.action_space == space and np.isfinite(env.step(action)[1])
    again = train_tiny(matching(space), out="again", steps=1, data=run)
    given = mbrl.load_transitions(again)["action"][:50]
    assert np.allclose(given, mbrl.load_transitions(run)["action"])


def test_the_default_method_learns_choices_and_continuous_entries_together():
    settings = {"cyber.batch": 500, "schedule.real_share": 0.1, "vg.rollouts": 64}
    settings |= {"vg.target_entropy": -1.5, "vg.temperature": 0.1}  # noise would bias the mode
    run = mbrl.train(matching(SPACES[4]), steps=1500, settings=settings, quiet=True)
    assert run.metrics[0]["eval/return"] < -5 and run.final_return > -1
