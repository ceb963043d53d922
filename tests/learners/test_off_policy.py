import math

import pytest
import torch

from tests.helpers import bandit_batch, flat, holding, make_batch, make_learner, set_output


def test_td3_bootstraps_from_the_lower_target_critic_unless_terminated():
    learner = make_learner("td3", {"discount": 0.75})
    critic = learner.agent.critic
    set_output(critic.target_net, torch.tensor([[[8.0]], [[4.0]]]) / critic.scale)
    targets = learner.targets(make_batch(reward=[1, 1], terminated=[0, 1]))
    assert targets.tolist() == pytest.approx([4, 1])


def test_td3_delays_its_policy():
    learner = make_learner("td3")
    batch, moved = bandit_batch(learner), []
    for _ in range(4):
        before = flat(learner.agent.policy)
        learner.improve_policy(batch, 0)
        moved.append(not torch.equal(flat(learner.agent.policy), before))
    assert moved == [False, True, False, True]


def test_target_smoothing_stays_within_its_clip_and_the_bounds():
    learner = make_learner("td3")
    set_output(learner.agent.target_policy, math.atanh(0.8))
    actions = learner.target_action(torch.zeros(5000, 1))
    assert (actions.min().item(), actions.max().item()) == pytest.approx((0.3, 1))


def test_the_action_noise_anneals():
    learner = make_learner("ddpg", {"offpolicy.noise": [0.4, 0.2]})
    batch = bandit_batch(learner, 4)
    learner.update(batch, holding(batch), 0.5)
    assert learner.agent.policy.log_std.exp().item() == pytest.approx(0.3)


@pytest.mark.parametrize(("target", "direction"), [(5, 1), (-5, -1)])
def test_sacs_temperature_moves_towards_the_target_entropy(target, direction):
    learner = make_learner("sac", {"offpolicy.target_entropy": target})
    before = learner.temperature
    learner.improve_policy(bandit_batch(learner), 0)
    assert (learner.temperature - before).sign() == direction
