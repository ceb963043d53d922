import pytest
import torch

from mbrl.config.parts import LEARNERS
from mbrl.dynamics.rollout import to_batch
from tests.helpers import bandit_batch, discrete, exact_env, flat, holding, make_batch, make_learner

QUICK = {
    "discount": 0.9,
    "real.steps": 10,
    "learner.learning_rate": 0.02,
    "learner.critic_learning_rate": 0.02,
    "learner.epochs": 3,
    "learner.minibatch": 256,
    "learner.max_kl": 0.05,
    "offpolicy.target_rate": 0.5,
}


@pytest.mark.parametrize("method", LEARNERS)
def test_it_finds_the_best_continuous_action(method):
    learner = make_learner(method, QUICK | {"agent.initial_std": 0.3, "offpolicy.noise": 0.3})
    for _ in range(60):
        batch = bandit_batch(learner)
        learner.agent.observe(batch)
        learner.update(batch, holding(batch), 0)
    best = learner.agent.policy.decide(batch.observation, None, None).task_action
    assert (best - 0.5).abs().mean() < 0.1


@pytest.mark.parametrize("method", ["ppo", "trpo", "ppo-kl", "a2c", "hppo", "option-critic"])
def test_it_finds_the_best_discrete_action(method):
    learner = make_learner(method, QUICK, discrete(1, 3))
    for _ in range(60):
        batch = bandit_batch(learner, reward=lambda action: action[:, 2])
        learner.agent.observe(batch)
        learner.update(batch, holding(batch), 0)
    assert batch.reward.mean() > 0.9


@pytest.mark.parametrize("method", LEARNERS)
def test_a_batch_of_one_row_is_learned_from(method):
    learner = make_learner(method, {"offpolicy.minibatch": 1})
    batch, before = bandit_batch(learner, rows=1), flat(learner.agent)
    learner.update(batch, holding(batch), 0)
    assert flat(learner.agent).isfinite().all()
    assert not torch.equal(flat(learner.agent), before)


@pytest.mark.parametrize("method", ["ppo", "td3"])
@pytest.mark.parametrize("source", ["real", "cyber"])
def test_reward_1_with_discount_09_and_a_time_limit_is_worth_10(method, source, generator):
    learner = make_learner(method, QUICK | {"learner.learning_rate": 0})
    env = exact_env(reward=lambda state, action: torch.ones(len(state)))
    for _ in range(150):
        if source == "real":
            batch = make_batch(reward=torch.ones(40), truncated=torch.arange(40) % 4 == 3)
        else:
            with torch.no_grad():
                rollout = env.roll_out(learner.agent.policy, torch.zeros(10, 1), 4, generator)
            batch, _ = to_batch(rollout)
        learner.update(batch, holding(batch), 0)
    assert learner.agent.value(batch.observation).mean().item() == pytest.approx(10, abs=0.3)
