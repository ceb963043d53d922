"""A termination follows from the next state."""

import pytest
import torch

from mbrl.dynamics import CyberEnv
from mbrl.dynamics.termination import find_limits
from tests.helpers import fitted_model, make_batch

inf = torch.inf


def fitted(rule, generator, is_known=False, prize=0):
    """`dyna`'s model of s′ = s + a/2, on states from which the rule has not yet ended it."""
    state = torch.randn(3000, 2, generator=generator)
    state = state[~rule(state)]
    action = torch.rand(len(state), 1, generator=generator) * 2 - 1
    ended = rule(following := state + action / 2)
    columns = {"observation": state, "task_action": action, "next_observation": following}
    data = make_batch(**columns, terminated=ended, reward=1 + prize * ended)
    model = fitted_model(data, {"method": "dyna"}, learn_termination=not is_known)
    return CyberEnv(model, termination=(lambda *step: rule(step[2])) if is_known else None)


def falls(state):
    return state[:, 0] < -1


def test_a_limit_that_another_explains_or_that_one_state_passes_is_left_out():
    terminal = torch.tensor([[3.0, 5, 0], [4, 5, 0], [5, 0, 0], [0, 0, 9]])
    assert find_limits(terminal, torch.ones(3)).tolist() == [2, inf, inf]


def test_every_imagined_fall_terminates_also_far_from_the_data(generator):
    state = 3 * torch.randn(2000, 2, generator=generator)
    step = fitted(falls, generator).step(state, torch.zeros(2000, 1), generator)
    is_clear = (step.next_state[:, 0] + 1).abs() > 0.02
    assert step.terminated[is_clear].equal(falls(step.next_state)[is_clear])


def test_an_end_that_is_no_limit_is_learned_too(generator):
    env = fitted(lambda state: state.norm(dim=-1) < 0.7, generator)
    state, action = torch.tensor([[-0.6, -0.6]] * 2), torch.tensor([[1.0], [-1]])
    assert env.mean(state, action).terminated.tolist() == [True, False]


@pytest.mark.parametrize("is_known", [False, True])
def test_the_action_gets_a_gradient_from_the_end_and_from_its_prize(is_known, generator):
    env, action = fitted(falls, generator, is_known, 50), torch.zeros(1, 1, requires_grad=True)
    reward, chance = env.step(torch.tensor([[-0.93, 0]]), action, generator).expected()
    assert chance.item() == 0 and reward.item() == pytest.approx(1, abs=0.05)
    [of_chance] = torch.autograd.grad(chance.sum(), action, retain_graph=True)
    [of_reward] = torch.autograd.grad(reward.sum(), action)
    assert of_chance < -0.05 and of_reward.item() == pytest.approx(50 * of_chance.item(), rel=0.1)
