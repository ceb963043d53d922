import pytest
import torch
from torch.testing import assert_close

from mbrl.agents.options import AGE, option_of, usage
from mbrl.learners.hppo import manager_advantages
from mbrl.nets.optimizer import gradients
from tests.helpers import bandit_batch, make_batch, make_learner, set_output

STATES = torch.zeros(2000, 1)


def decisions(policy, steps, generator):
    """The share of rows with a new decision at each step."""
    memory, shares = None, []
    for _ in range(steps):
        memory = policy.remember(STATES, memory, generator)
        shares.append((memory[:, AGE] == 0).float().mean().item())
    return shares


@pytest.mark.parametrize(
    ("switching", "logits", "expected"),
    [
        ("step", [0, 0], [1, 1, 1, 1, 1, 1, 1]),
        ("interval", [0, 0], [1, 0, 0, 1, 0, 0, 1]),
        ("confidence", [0, 0], [1, 0, 0, 0, 0, 0, 0]),
        ("confidence", [3, 0], [1, 1, 1, 1, 1, 1, 1]),
    ],
)
def test_the_manager_decides_when_its_rule_says(switching, logits, expected, generator):
    policy = make_learner(
        "hppo", {"options.switching": switching, "options.interval": 3}
    ).agent.policy
    set_output(policy.chooser, logits)
    assert decisions(policy, 7, generator) == expected


def test_the_manager_learns_from_whole_segments():
    # Second segment: δ = 4 + 0.5·8 + 0.25·16 − 4 = 8. First: δ = 1 + 0.5·2 + 0.25·4 − 1 = 2.
    batch = make_batch(reward=[1, 2, 4, 8], memory=[[0, age, 0] for age in (0, 1, 0, 1)])
    value, next_value = torch.tensor([1.0, 99, 4, 99]), torch.tensor([99.0, 4, 99, 16])
    found = manager_advantages(batch, value, next_value, 0.5, 0.5)
    assert_close(found, torch.tensor([2 + 0.25 * 0.5 * 8, 0, 8, 0]))


def opposite_rewards(state, action, following):
    return torch.cat([action, -action], 1)


def test_sub_policies_follow_their_own_rewards():
    settings = {"options.rewards": f"{__name__}:opposite_rewards", "learner.learning_rate": 0.01}
    learner = make_learner("hppo", settings)
    for _ in range(3):
        learner.update(bandit_batch(learner), None, 0)
    means = learner.agent.policy.distribution(
        STATES[:2], torch.tensor([[0.0, 0, 0], [1, 0, 0]])
    ).mean
    assert means[0] > 0.2 and means[1] < -0.2


def test_shares_and_durations():
    found = usage(make_batch(memory=[[option, 0, 0] for option in (0, 0, 0, 1)]), 2)
    assert found == {"option_share_0": 0.75, "option_share_1": 0.25, "option_duration": 2}


def test_an_option_ends_with_its_termination_probability(generator):
    policy = make_learner("option-critic", {"options.epsilon": 0.2}).agent.policy
    set_output(policy.terminator, torch.tensor(0.1).logit())
    set_output(policy.chooser, [0, 1])
    assert decisions(policy, 3, generator) == pytest.approx([1, 0.1, 0.1], abs=0.02)
    chosen = option_of(policy.remember(STATES, None, generator))
    assert chosen.float().mean().item() == pytest.approx(0.9, abs=0.02)


def test_the_value_is_taken_over_the_options_of_each_state():
    agent = make_learner("option-critic", {"options.epsilon": 0.5}).agent
    agent.critic.values = lambda state, **_: torch.tensor([[0.0, 4], [10, 2]])
    assert agent.value(STATES[:2]).tolist() == [3, 8]


def option_critic():
    """Q = (0, 8), V = 7 and β = 0.5 everywhere."""
    learner = make_learner("option-critic", {"discount": 0.75, "options.epsilon": 0.25})
    set_output(learner.agent.critic.net, torch.tensor([0, 8]) / learner.agent.critic.scale)
    set_output(learner.agent.policy.terminator, 0)
    return learner


def test_the_target_worked_by_hand():
    _, loss = option_critic().losses(make_batch(reward=[1], memory=[[0, 0, 0]]), 0)
    assert loss.item() == pytest.approx(((1 + 0.75 * (0.5 * 0 + 0.5 * 7)) / 4**0.75) ** 2)


@pytest.mark.parametrize(("option", "terminated", "direction"), [(0, 0, 1), (1, 0, -1), (0, 1, 0)])
def test_a_worse_option_learns_to_end_and_a_better_one_to_stay(option, terminated, direction):
    learner = option_critic()
    loss, _ = learner.losses(make_batch(terminated=[terminated], memory=[[option, 0, 0]]), 0)
    bias = learner.agent.policy.terminator.layers[-1][1]
    assert -gradients(loss, [bias])[option].sign() == direction
