import numpy as np
import pytest
import torch

from mbrl.agents.actors import make_actor
from mbrl.agents.exploration import exploring_actor
from tests.helpers import bandit_batch, box, exact_env, flat, holding, make_learner, train_tiny

PLANE = box(2, (-1, -1), (1, 1))


def test_explored_actions_have_the_higher_advantage_under_a_known_value_function():
    agent, random = (
        make_learner("ppo", {"agent.initial_std": 0.2, "discount": 0.9}, PLANE).agent,
        np.random.default_rng(0),
    )
    agent.value = lambda state: -(state**2).sum(-1)
    actor = exploring_actor(
        make_actor(agent.policy, random), agent, exact_env(spaces=PLANE), 0.25, random
    )
    advantages = {True: [], False: []}
    for state in random.normal(size=(600, 2)).astype(np.float32):
        act = actor(state, None)
        action = act.task_action
        advantage = (
            -action @ action - 0.9 * (state + action) @ (state + action) + 0.9 * state @ state
        )
        advantages[act.on_policy].append(advantage)
    assert len(advantages[False]) / 600 == pytest.approx(0.25, abs=0.05)
    assert np.mean(advantages[False]) > 0.2 > 0 > np.mean(advantages[True])


def test_a_non_finite_gradient_falls_back_to_the_ordinary_sample():
    agent, random = make_learner("ppo").agent, np.random.default_rng(0)
    env = exact_env(reward=lambda state, action: action[:, 0] * torch.nan)
    actor = exploring_actor(make_actor(agent.policy, random), agent, env, 1, random)
    assert actor(np.ones(1, np.float32), None).on_policy


@pytest.mark.parametrize("method", ["ppo", "trpo", "ppo-kl", "a2c", "qprop"])
def test_explored_steps_teach_the_critic_but_enter_no_likelihood_ratio(method):
    learner = make_learner(method, {"learner.entropy": 0, "task.time_feature": False})
    batch = bandit_batch(learner)._replace(on_policy=torch.zeros(256, dtype=torch.bool))
    policy, critic = flat(learner.agent.policy), flat(learner.agent.critic)
    learner.update(batch, holding(batch), 0)
    assert torch.equal(flat(learner.agent.policy), policy)
    assert not torch.equal(flat(learner.agent.critic), critic)


def test_exploration_and_uncertainty_are_logged():
    row = train_tiny(settings={"real.explore": 0.5, "agent.critic_dropout": 0.1}).metrics[-2]
    assert 0.1 < row["real/explored_share"] < 0.9
    assert row["real/explored_advantage"] != row["real/ordinary_advantage"]
    assert row["real/value_uncertainty"] > 0
