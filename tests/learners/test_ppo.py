import gymnasium as gym
import pytest
import torch
from torch.testing import assert_close

from mbrl.learners.ppo import clipped_surrogate
from mbrl.learners.ppo_kl import adapt
from mbrl.tasks.spaces import read_spaces
from tests.helpers import bandit_batch, flat, make_batch, make_learner, set_output


def test_the_clipped_surrogate_worked_by_hand():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1])
    assert_close(clipped_surrogate(ratio, advantage, 0.2), torch.tensor([1.2, -1.5, 0.5, -0.8]))


@pytest.mark.parametrize("guard", ["stop", "rollback"])
def test_the_epoch_that_passes_the_kl_bound_is_the_last(guard):
    settings = {"learner.max_kl": 1e-4, "learner.learning_rate": 0.01, "ppo.on_max_kl": guard}
    learner = make_learner("ppo", settings)
    before = flat(learner.agent)
    assert learner.update(bandit_batch(learner), None, 0)["epochs"] == 1
    assert torch.equal(flat(learner.agent), before) == (guard == "rollback")


def test_the_ratio_uses_the_stored_log_probability():
    learner = make_learner("ppo")
    batch = bandit_batch(learner)
    columns, _ = learner.prepare(batch._replace(log_prob=batch.log_prob - 1))
    assert_close(learner.losses(columns, 0)[2], torch.ones(256).exp())


def test_an_annealed_rate_moves_the_policy_less():
    def moved(settings, progress=0):
        learner = make_learner("ppo", settings)
        return learner.update(bandit_batch(learner), None, progress)["kl"]

    assert moved({"learner.learning_rate": [3e-4, 0]}, progress=0.9) < moved({}) / 20
    assert moved({"learner.learning_rate": [3e-4, 0]}, progress=1) == 0


def test_a_mean_beyond_the_bounds_is_pulled_back():
    learner = make_learner("ppo", {"ppo.overshoot": 0.1, "learner.learning_rate": 0.01})
    set_output(learner.agent.policy.net, 3)
    batch = bandit_batch(learner)
    learner.update(batch._replace(on_policy=~batch.on_policy), None, 0)
    assert learner.agent.policy.distribution(batch.observation).mean.mean() < 2.7


def test_advantages_and_losses_match_stable_baselines3():
    sb3 = pytest.importorskip("stable_baselines3")
    env = gym.make("InvertedPendulum-v5", max_episode_steps=8)  # terminations and time limits
    steps = []

    class Recorded(gym.Wrapper):
        def step(self, action):
            steps.append(super().step(action))
            return steps[-1]

    peer = sb3.PPO(
        "MlpPolicy", Recorded(env), 0.0, 128, 128, 1, ent_coef=0.01, seed=0, device="cpu"
    )
    peer.collect_rollouts(peer.env, peer._setup_learn(128)[1], peer.rollout_buffer, 128)
    seen, network = peer.rollout_buffer, peer.policy
    following, reward, terminated, truncated, _ = zip(*steps, strict=True)
    assert any(terminated) and any(truncated)
    batch = make_batch(
        observation=seen.observations[:, 0],
        action=seen.actions[:, 0],
        log_prob=seen.log_probs[:, 0],
        reward=reward,
        next_observation=torch.stack([torch.tensor(state) for state in following]),
        terminated=terminated,
        truncated=truncated,
    )
    expected_advantages = torch.tensor(seen.advantages[:, 0])

    spaces = read_spaces(env.observation_space, env.action_space)
    learner = make_learner("ppo", {"agent.hidden": [64, 64], "learner.entropy": 0.01}, spaces)
    policy, critic = learner.agent.policy, learner.agent.critic
    critic.scale_steps.fill_(1)  # their critic's output is not scaled
    network.action_net.bias.data += 0.3  # so that ratios differ from 1, and some are clipped
    for ours, theirs in (
        (policy.net, [*network.mlp_extractor.policy_net[::2], network.action_net]),
        (critic.net, [*network.mlp_extractor.value_net[::2], network.value_net]),
    ):
        for (weight, bias), layer in zip(ours.layers, theirs, strict=True):
            weight.data, bias.data = layer.weight.data.T.clone(), layer.bias.data[None].clone()

    assert_close(learner.estimate(batch).advantage, expected_advantages, atol=1e-4, rtol=1e-4)
    policy_loss, critic_loss, _ = learner.losses(learner.prepare(batch)[0], 0.01)
    peer.train()
    logged = {name.removeprefix("train/"): v for name, v in peer.logger.name_to_value.items()}
    assert logged["clip_fraction"] > 0.1
    expected = logged["policy_gradient_loss"] + 0.01 * logged["entropy_loss"]
    assert policy_loss.item() == pytest.approx(expected, abs=1e-5)
    assert critic_loss.item() == pytest.approx(logged["value_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("kl", "before", "after"),
    [
        (0.003, (1, 1), (1, 1)),
        (0.007, (1, 1), (1.5, 1)),
        (0.007, (30, 1.5), (35, 1)),
        (0.001, (1.5, 1), (1, 1)),
        (0.001, (1 / 30, 1), (1 / 35, 1.5)),
        (0.001, (1 / 35, 11), (1 / 35, 11)),
    ],
)
def test_the_kl_penalty_adapts_as_stated(kl, before, after):
    assert adapt(kl, 0.003, *before) == pytest.approx(after)
