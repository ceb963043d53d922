"""The critic that learns from replayed real rows."""

import pytest
import torch

import mbrl
from mbrl.config import resolve
from mbrl.control.plan import Plan, quota
from mbrl.learners.entropy_bonus import EntropyBonus
from mbrl.learners.replay_critic import WARM_UP, ReplayCritic, short_returns
from tests.helpers import (
    LINE,
    assert_same_run,
    bandit_batch,
    discrete,
    flat,
    holding,
    make_batch,
    make_learner,
    train_tiny,
)


def test_a_return_stops_at_an_end_and_at_a_row_that_does_not_follow():
    state = torch.tensor([0.0, 1, 2, 3, 4, 5, 9])[:, None]
    data = make_batch(
        observation=state,
        next_observation=state + 1,
        reward=[1, 2, 4, 8, 16, 32, 64],
        terminated=[0, 0, 0, 1, 0, 0, 0],
    )
    reward, weight, last = short_returns(data, torch.tensor([0, 2, 4, 6]), 0.5)
    assert reward.tolist() == [3, 8, 32, 64]
    assert weight.tolist() == [0.125, 0, 0.25, 0.5]
    assert last.next_observation[:, 0].tolist() == [3, 4, 6, 10]


def replayed(batch, learner, steps):
    agent, config = learner.agent, learner.config
    agent.observe(batch)
    critic = ReplayCritic(agent, EntropyBonus(agent, config.vg), config, learner.generator)
    critic.update(holding(batch), steps, 0.0)
    return critic


def test_the_policy_finds_the_best_action():
    learner = make_learner("dyna", {"vg.temperature": 0, "discount": 0.5})
    batch = bandit_batch(learner)
    replayed(batch, learner, 900)
    action = learner.agent.policy.decide(batch.observation, None, None).task_action
    assert action.mean().item() == pytest.approx(0.5, abs=0.15)


def test_the_policy_finds_the_best_choice():
    learner = make_learner("dyna", {"vg.temperature": 0, "discount": 0.5}, discrete(1, 3))
    batch = bandit_batch(learner, reward=lambda action: action @ torch.tensor([0.0, 1, 0.5]))
    replayed(batch, learner, 600)
    assert learner.agent.policy.decide(batch.observation, None, None).action[:, 1].all()


def test_q_is_the_discounted_return():
    """Two states in turn, of which the first pays 1."""
    state = (torch.arange(200.0) % 2)[:, None]
    batch = make_batch(observation=state, next_observation=1 - state, reward=1 - state[:, 0])
    batch = batch._replace(action=torch.randn(200, 1, generator=torch.Generator().manual_seed(0)))
    critic = replayed(batch, make_learner("dyna", {"discount": 0.5}, LINE), 400)
    values = critic.value(state[:2], torch.zeros(2, 1))
    assert values.tolist() == pytest.approx([4 / 3, 2 / 3], abs=0.03)


@pytest.mark.parametrize(
    ("least", "merit", "turns", "replays"),
    [(0, 1, 5, 0), (0, 0.4, 2, 75), (0, 0, 1, 250), (1, 1, 5, 50)],
)
def test_replays_take_the_place_of_the_lost_cyber_training(least, merit, turns, replays):
    due = quota(resolve({"real.replay": least}), Plan(real_share=0.00991), 250, merit)
    assert (due.turns, due.replays) == (turns, replays)


@pytest.mark.parametrize("method", ["dyna", "dyna-hppo", "dyna-latent"])
def test_a_run_that_replays_resumes_exactly(method):
    settings = {"real.replay": 1}
    straight = train_tiny(method=method, out="straight", settings=settings, steps=70)
    train_tiny(method=method, settings=settings, steps=50)
    assert_same_run(mbrl.resume("run", 70, quiet=True), straight, "eval")
    assert straight.metrics[-1]["real/replay_loss"] > 0


def test_replays_ask_for_less_noise_than_a_model_does():
    settings = {"vg.target_entropy": 0.6, "agent.initial_std": 0.5}  # an entropy of 0.5
    learner = make_learner("dyna", settings)
    assert replayed(bandit_batch(learner), learner, WARM_UP + 4).bonus.temperature < 0.99


def test_it_uses_the_agents_discount_and_moves_no_policy_before_it_is_trained():
    learner = make_learner("dyna")
    learner.agent.discount, before = 0.997, flat(learner.agent.policy)
    critic = replayed(batch := bandit_batch(learner), learner, WARM_UP)
    assert critic.critic.discount == 0.997 and torch.equal(flat(learner.agent.policy), before)
    critic.update(holding(batch), 2, 0.0)
    assert not torch.equal(flat(learner.agent.policy), before)
