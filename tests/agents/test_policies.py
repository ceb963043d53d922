import numpy as np
import pytest
import torch
from torch import distributions
from torch.testing import assert_close

from mbrl.agents.actors import make_actor
from mbrl.agents.distributions import Categorical, Gaussian, log_tanh_slope
from tests.helpers import box, discrete, make_batch, make_learner

BOX = box(3, (2, -9), (3, 0))


def test_distributions_agree_with_torchs(generator):
    a, b, c, d, action = torch.randn(5, 4, 3, generator=generator)
    first, second = distributions.Normal(a, b.exp()), distributions.Normal(c, d.exp())
    assert_close(Gaussian(a, b).log_prob(action), first.log_prob(action).sum(-1))
    assert_close(Gaussian(a, b).entropy(), first.entropy().sum(-1))
    assert_close(
        Gaussian(a, b).kl(Gaussian(c, d)), distributions.kl_divergence(first, second).sum(-1)
    )
    assert_close(log_tanh_slope(a), (1 - a.tanh() ** 2).log().sum(-1))

    ours, other = Categorical(a.log_softmax(-1)), Categorical(b.log_softmax(-1))
    first, second = distributions.Categorical(logits=a), distributions.Categorical(logits=b)
    assert_close(ours.entropy(), first.entropy())
    assert_close(ours.kl(other), distributions.kl_divergence(first, second))
    many = Categorical(ours.log_probs[:1].expand(20_000, -1)).sample(generator)
    assert_close(many.mean(0), first.probs[0], atol=0.015, rtol=0)


@pytest.mark.parametrize(
    ("method", "activation", "spaces"),
    [
        ("ppo", "tanh", BOX),
        ("ppo", "hardswish", discrete(3, 4)),
        ("sac", "relu", BOX),
        ("td3", "silu", BOX),
        ("hppo", "tanh", BOX),
    ],
)
def test_the_fast_actor_is_the_policy(method, activation, spaces, generator):
    policy = make_learner(method, {"agent.activation": activation}, spaces).agent.policy
    policy.net.layers[-1][0].data *= 200
    states = 3 + 5 * torch.randn(20, 3, generator=generator)
    policy.scaler.update(states)
    greedy, sampling = make_actor(policy, None), make_actor(policy, np.random.default_rng(0))
    for state in states[:, None]:
        best = greedy(state[0].numpy(), None).task_action
        assert_close(torch.tensor(best), policy.decide(state, None, None).task_action[0])

        # The stored log-probability is that of the raw sample, not of the clipped action.
        act = sampling(state[0].numpy(), None)
        action, memory = torch.tensor(act.action)[None], torch.tensor(act.memory)[None]
        log_prob = policy.distribution(state, memory).log_prob(action).item()
        assert act.log_prob == pytest.approx(log_prob, abs=1e-3)
        assert_close(torch.tensor(act.task_action), policy.to_task(action)[0])


def test_dropout_uncertainty_is_larger_away_from_the_data(generator):
    learner = make_learner(
        "trpo", {"agent.critic_dropout": 0.1, "agent.activation": "relu", "agent.hidden": [64, 64]}
    )
    state = torch.randn(1000, 1, generator=generator)
    batch = make_batch(observation=state, reward=state[:, 0])
    learner.agent.observe(batch)
    learner.fit_critic(learner.critic_optimizer, batch, state[:, 0].sin(), 0)
    near, far = (learner.agent.value_uncertainty(state + k, generator).mean() for k in (0, 10))
    assert far > 10 * near > 0


def test_correlated_noise_keeps_its_deviation():
    policy = make_learner("ppo").agent.policy
    actor = make_actor(policy, np.random.default_rng(0), hold=0.7)
    noise = np.array([actor(np.zeros(1, np.float32), None).action[0] for _ in range(5000)])
    assert noise.std() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.7, abs=0.03)


def test_a_critic_with_a_prior_starts_from_the_mean_reward_for_ever():
    agent = make_learner("ppo", {"agent.critic_prior": True, "discount": 0.9}).agent
    agent.observe(make_batch(reward=[1, 3]))
    assert agent.value(torch.zeros(1, 1)).item() == pytest.approx(20)
