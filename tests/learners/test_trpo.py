import pytest
import torch
from torch.testing import assert_close

from mbrl.agents.distributions import Gaussian, frozen, mean_kl
from mbrl.learners.trpo import conjugate_gradients, fisher_product
from tests.helpers import bandit_batch, flat, make_learner


def test_conjugate_gradients_solve_a_system_and_survive_converging_early():
    matrix, target = torch.tensor([[4.0, 1], [1, 3]]), torch.tensor([1.0, 2])
    assert_close(conjugate_gradients(matrix.matmul, target, 30), torch.tensor([1 / 11, 7 / 11]))


def test_fisher_products_equal_the_explicit_matrix(generator):
    # For a mean xᵀw and a deviation σ, F = diag(E[xxᵀ]/σ², 2) over (w, log σ).
    states = torch.randn(50, 3, generator=generator)
    slope, log_std = torch.ones(3, 1, requires_grad=True), torch.tensor([-0.5], requires_grad=True)
    gaussian = Gaussian(states @ slope, log_std)
    product = fisher_product(mean_kl(frozen(gaussian), gaussian), [slope, log_std], 0.1)
    fisher = torch.block_diag(states.T @ states / 50 * torch.e, torch.tensor([[2.0]]))
    assert_close(torch.stack([product(unit) for unit in torch.eye(4)]), fisher + 0.1 * torch.eye(4))


def test_a_step_nearly_fills_the_kl_bound():
    learner = make_learner("trpo")
    metrics = learner.update(bandit_batch(learner), None, 0)
    assert metrics["accepted"] == 1
    assert 0.005 < metrics["kl"] <= 0.01


@pytest.mark.parametrize("trouble", ["failed search", "zero gradient", "not finite"])
def test_without_an_improvement_the_weights_are_untouched(trouble):
    learner = make_learner("trpo")
    policy, before = learner.agent.policy, flat(learner.agent.policy)
    surrogate = {
        "failed search": lambda: policy.log_std.sum() - 1e6 * policy.log_std.square().sum(),
        "zero gradient": lambda: 0 * policy.log_std.sum(),
        "not finite": lambda: torch.nan * policy.log_std.sum(),
    }[trouble]
    assert learner.ascend(surrogate, bandit_batch(learner), 0)["accepted"] == 0
    assert torch.equal(flat(policy), before)
