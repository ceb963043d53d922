import pytest
import torch
from torch.testing import assert_close

from experiments.qprop_estimator import TRUE_GRADIENT, estimates
from mbrl.learners.qprop import qprop_surrogate
from mbrl.nets.optimizer import gradients
from tests.helpers import bandit_batch, holding, make_learner, set_output


def test_the_control_variate_cuts_the_variance_on_a_linear_quadratic_task():
    found = estimates(300)
    assert found["plain"].mean().item() == pytest.approx(TRUE_GRADIENT, rel=0.03)
    assert found["conservative"].var() < found["plain"].var() / 2
    assert found["conservative"].mean().item() == pytest.approx(TRUE_GRADIENT, rel=0.25)


def test_only_the_linear_term_is_subtracted():
    # With A = Ā nothing is left to sample, and the gradient is ∇ₐQ = 3 whatever Q's curvature.
    learner = make_learner("qprop")
    policy = learner.agent.policy
    set_output(policy.net, 0)
    batch = bandit_batch(learner)
    surrogate = qprop_surrogate(
        policy, lambda s, a: (3 * a + 5 * a**2)[:, 0], batch, 3 * batch.action[:, 0], "conservative"
    )
    assert_close(gradients(surrogate(), [policy.net.layers[-1][1]]), torch.tensor([3.0]))


def test_both_terms_are_standardised_together():
    def gradient(scale):
        learner = make_learner("qprop")
        batch = bandit_batch(learner)
        learner.action_value = lambda state, action: scale * action[:, 0]
        surrogate = learner.surrogate(batch, scale * batch.reward)
        return gradients(surrogate(), learner.agent.trainable(learner.agent.policy))

    assert_close(gradient(1000), gradient(1))


def test_the_step_is_gated_on_the_kl():
    learner = make_learner("qprop", {"learner.max_kl": 0.02})
    batch = bandit_batch(learner)
    assert 0.005 < learner.update(batch, holding(batch), 0)["kl"] <= 0.02
