import pytest
import torch

from mbrl.learners.a2c import windowed
from mbrl.nets.optimizer import gradients
from tests.helpers import bandit_batch, make_batch, make_learner, set_output


def test_n_step_returns_keep_the_terminal_reward_and_bootstrap_after_the_window():
    learner = make_learner("a2c", {"discount": 0.75})
    set_output(learner.agent.critic.net, 8 / learner.agent.critic.scale)
    batch = windowed(make_batch(reward=[1, 2, 4, 8], terminated=[0, 0, 0, 1]), 2)
    assert learner.estimate(batch).target.tolist() == pytest.approx([7, 8, 10, 8])


def test_the_entropy_bonus_widens_the_policy():
    learner = make_learner("a2c", {"learner.entropy": 100})
    learner.update(bandit_batch(learner), None, 0)
    assert learner.agent.policy.log_std > 0


def test_the_advantage_passes_no_gradient_to_the_critic():
    learner = make_learner("a2c")
    policy_loss, _ = learner.losses(bandit_batch(learner), 0.01)
    assert not gradients(policy_loss, learner.agent.trainable(learner.agent.critic)).any()


@pytest.mark.parametrize("shared", [False, True])
def test_a_shared_trunk_learns_from_the_critic(shared):
    learner = make_learner("a2c", {"a2c.shared_trunk": shared})
    _, critic_loss = learner.losses(bandit_batch(learner), 0)
    assert torch.any(gradients(critic_loss, [learner.agent.policy.net.layers[0][0]])) == shared
