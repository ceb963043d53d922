import math

import pytest
import torch
from torch.testing import assert_close

from mbrl.agents.exploration import action_gradient
from mbrl.dynamics import CyberEnv, Step
from mbrl.learners import ValueGradient
from mbrl.learners.action_gradients import bounded, inverted
from mbrl.learners.entropy_bonus import TEMPERATURE_RATE
from mbrl.learners.tracking import track
from mbrl.nets.optimizer import gradients
from tests.helpers import (
    discrete,
    exact_env,
    fitted_model,
    flat,
    make_batch,
    make_learner,
    set_output,
)

STARTS = torch.linspace(-0.5, 0.5, 64)[:, None]


def value_gradient(env, settings=None):
    plain = {
        "discount": 0.9,
        "vg.temperature": 0,
        "agent.squash": "clip",
        "agent.state_std": False,
        "agent.policy_norm": False,  # a normalised network of one input starts as a step at 0
        "agent.critic_gated": False,
        "agent.initial_std": 0.05,
    }
    learner = make_learner("dyna-vg", plain | (settings or {}))
    return ValueGradient(learner.agent, env, learner.config, learner.generator)


def first_return(vg, horizon, starts=STARTS):
    rollout = vg.env.roll_out(vg.agent.policy, starts, horizon, torch.Generator().manual_seed(1))
    return vg.returns(rollout)[0].mean()


@pytest.fixture(scope="module")
def learned_env():
    state, action = torch.randn(2, 500, 1, generator=torch.Generator().manual_seed(0))
    reward = -(state - 1).square()[:, 0]
    data = make_batch(
        observation=state, task_action=action, next_observation=state + action, reward=reward
    )
    return CyberEnv(fitted_model(data))


@pytest.mark.parametrize("horizon", [1, 5])
def test_it_equals_finite_differences_through_a_learned_ensemble(learned_env, horizon):
    vg = value_gradient(learned_env)
    bias = vg.agent.policy.net.layers[-1][1]
    found = gradients(first_return(vg, horizon), [bias]).item()
    bias.data += 0.005
    above = first_return(vg, horizon).item()
    bias.data -= 0.01
    assert found == pytest.approx((above - first_return(vg, horizon).item()) / 0.01, rel=0.02)


def test_one_step_equals_the_stated_formula(generator):
    vg = value_gradient(exact_env(), {"agent.initial_std": 1e-9})
    vg.agent.value = lambda state, **_: -3 * state[:, 0] ** 2
    action = vg.agent.policy.distribution(STARTS).mean.detach()
    expected = -2 * action + 0.9 * -6 * (STARTS + action)  # ∂r/∂a + γ(∂f/∂a)ᵀ∇V
    assert_close(action_gradient(vg.agent, vg.env, STARTS, action, generator), expected)
    bias = vg.agent.policy.net.layers[-1][1]
    starts = STARTS[:20]
    assert_close(gradients(first_return(vg, 1, starts), [bias]), expected[:20].mean(0))


def test_the_default_objective_and_its_gradient_worked_by_hand():
    """Two steps of a = 1.1·tanh(0.5 + 0.2·ε), with r = 2a, a chance a/2 to end, and V = 10."""

    def step(state, action, *_):
        return Step(state, 2 * action[:, 0], action[:, 0] > 9, chance=action[:, 0] / 2)

    env, learner = exact_env(), make_learner("dyna", {"vg.horizon": 2, "discount": 0.9})
    env.model.step, agent = step, learner.agent
    agent.value = lambda state, **_: 10 + 0 * state[:, 0]
    agent.policy.draw_noise = lambda *_: torch.tensor([[[1.0]], [[-1.0]]])
    set_output(agent.policy.net, [0.5, math.log(0.2)])
    agent.observe(make_batch(reward=[3, 7]))  # the unit is at most two deviations, 4
    vg = ValueGradient(agent, env, learner.config, learner.generator)

    def by_hand(mean):
        squashed = math.tanh(mean + 0.2), math.tanh(mean - 0.2)
        first, second = (1.1 * each for each in squashed)
        later = 2 * second + 0.9 * (1 - second / 2) * 10
        total = 2 * first + 0.9 * (1 - first / 2) * (0.05 * 10 + 0.95 * later)
        surprise = [math.log(0.2 * (1 - a * a) * math.tau**0.5) + 0.5 for a in squashed]
        weight = 0.9 * 0.95 * (1 - 1.1 * math.tanh(0.7) / 2)  # the bonus never pays for surviving
        return total / 4 + surprise[0] + weight * surprise[1]

    rollout = vg.roll_out(torch.zeros(1, 1), 0, vg.generator)
    objective, _ = vg.objective(rollout, vg.returns(rollout))
    assert objective.item() == pytest.approx(by_hand(0.5), rel=1e-5)
    slope = gradients(objective, [agent.policy.net.layers[-1][1]])[0].item()
    assert slope == pytest.approx((by_hand(0.5001) - by_hand(0.4999)) / 0.0002, rel=1e-3)


def test_it_learns_a_choice_by_its_likelihood():
    spaces = discrete(1, 3)
    env = exact_env(
        reward=lambda state, action: action @ torch.tensor([0.0, 1, 0.5]), spaces=spaces
    )
    learner = make_learner("dyna-vg", {"vg.temperature": 0, "vg.learning_rate": 0.03}, spaces)
    vg = ValueGradient(learner.agent, env, learner.config, learner.generator)
    for _ in range(60):
        vg.update(STARTS, 0)
    assert learner.agent.policy.distribution(STARTS).log_probs[:, 1].exp().mean() > 0.8


@pytest.mark.parametrize("invert", [False, True])
def test_it_reaches_the_optimum_of_a_linear_quadratic_task(invert):
    # Riccati's equation P = 1 + γP/(1 + γP) gives P = 1.588, and the gain is P − 1.
    vg = value_gradient(exact_env(), {"vg.learning_rate": [0.01, 0], "vg.invert": invert})
    for update in range(400):
        vg.update(STARTS, update / 400)
    assert_close(vg.agent.policy.distribution(STARTS).mean, -0.588 * STARTS, atol=0.02, rtol=0)


def test_no_reward_or_gradient_follows_a_termination():
    vg = value_gradient(exact_env(lambda state, action, following: state[:, 0] < 99))
    weights = vg.agent.trainable(vg.agent.policy)
    long, short = first_return(vg, 5), first_return(vg, 1)
    assert_close(gradients(long, weights), gradients(short, weights))
    assert long.item() == pytest.approx(-STARTS.square().mean().item(), abs=0.01)


@pytest.mark.parametrize(("target", "factor"), [(5, 1), (-9, math.exp(-10 * TEMPERATURE_RATE))])
def test_the_entropy_weight_falls_but_never_passes_its_first_value(target, factor):
    vg = value_gradient(exact_env(), {"vg.temperature": 0.1, "vg.target_entropy": target})
    for _ in range(10):
        vg.update(STARTS, 0)
    assert vg.bonus.temperature.item() == pytest.approx(0.1 * factor, rel=1e-5)


def test_inversion_worked_by_hand():
    found = -inverted(-torch.tensor([2.0, -2, 2, 2]), torch.tensor([0.5, 0.5, 1, 1.5]))
    assert found.tolist() == [0.5, -1.5, 0, -0.5]


def test_a_non_finite_update_is_skipped_and_counted():
    vg = value_gradient(exact_env(reward=lambda state, action: action[:, 0] * torch.nan))
    before = flat(vg.agent)
    assert vg.update(STARTS, 0)["skipped"] == 1
    assert torch.equal(flat(vg.agent), before)


def test_tracking_changes_nothing_and_both_estimates_agree(learned_env, generator):
    vg = value_gradient(learned_env, {"agent.initial_std": 0.3})
    before, model = flat(vg.agent), flat(learned_env.model.ensemble)
    metrics = track(vg, STARTS.repeat(100, 1), 0, generator)
    assert metrics["cosine"] > 0.9
    assert metrics["member_agreement"] > 0.9
    assert metrics["reward_grad_norm"] > metrics["value_grad_norm"] > 0
    assert torch.equal(flat(vg.agent), before)
    vg.update(STARTS, 0)
    assert torch.equal(flat(learned_env.model.ensemble), model)


def test_no_row_pulls_on_its_action_more_than_twice_as_hard_as_the_mean_one():
    gradient = torch.tensor([[0.0, 0, 9], [1, 0, 9], [0, 0.1, 9], [6, 0.8, 9]])  # a choice is last
    found = bounded(gradient, reach=torch.tensor([1.0, 10]))
    assert_close(found, gradient * torch.tensor([[1], [1], [1], [0.6]]))
