import gymnasium as gym
import numpy as np
import pytest
import torch

from mbrl.config.settings import TaskSettings
from mbrl.tasks.source import TaskSource
from mbrl.tasks.termination import _RULES, rule_function, rule_of


def built_in_termination(env):
    return rule_function(rule_of(env))


def make(task, **args):
    return TaskSource(TaskSettings(id=task, args=args)).make(0).env


@pytest.mark.parametrize("task", _RULES)
def test_every_rule_agrees_with_gymnasium(task):
    env, states, flags = make(task), [], []
    state, _ = env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(1200 if task == "Ant-v5" else 300):
        swing = np.sign(state[1:2] + 1e-9)  # random actions never climb the mountain
        action = swing if "Mountain" in task else env.action_space.sample()
        state, _, terminated, truncated, _ = env.step(action)
        states.append(state)
        flags.append(terminated)
        if terminated or truncated:
            state, _ = env.reset()
    following = torch.tensor(np.array(states)).float()
    assert built_in_termination(env)(None, None, following).tolist() == flags
    assert any(flags) == (_RULES[task].__name__ != "_never")


def test_a_rule_is_used_only_where_it_holds():
    assert built_in_termination(make("Hopper-v5", healthy_z_range=[0.2, 9])) is None
    assert (
        built_in_termination(make("Ant-v5", exclude_current_positions_from_observation=False))
        is None
    )
    assert built_in_termination(gym.wrappers.NormalizeObservation(make("Hopper-v5"))) is None
    fallen = torch.zeros(1, 11)
    assert built_in_termination(make("Hopper-v5", ctrl_cost_weight=1))(None, None, fallen)
    immortal = make("Hopper-v5", terminate_when_unhealthy=False)
    assert not built_in_termination(immortal)(None, None, fallen)
