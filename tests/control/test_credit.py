"""Schedules and tracked figures, through the real controller."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from mbrl.control import Plan, TrainingProcessEnv
from mbrl.control.schedules import DQN
from mbrl.dynamics import Step
from mbrl.learners import PPO, Learner
from mbrl.learners.tracking import track
from tests.helpers import (
    TINY,
    Rounds,
    assert_identical,
    exact_env,
    flat,
    make_batch,
    train_tiny,
)
from tests.learners.test_value_gradient import STARTS, value_gradient

CYBER = Plan(real_share=0.2)


class Push(gym.Env):
    """Earns its action."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), float(action[0]), False, False, {}


class NeedsCyber(Learner):
    """Loses ground in every round, and more than makes up for it on cyber data."""

    def update(self, batch, replay, progress):
        self.agent.policy.net.layers[-1][1].data += 0.004 if batch.rows == 40 else -0.004
        return {}


def never(state, action, following):
    return state[:, 0] > 99


RIGGED = TINY | {"learner.kind": f"{__name__}:NeedsCyber", "real.warmup": 0, "eval.max_steps": 1}
RIGGED |= {"agent.initial_std": 1e-6, "agent.min_std": 0, "eval.every": 10**6}
RIGGED |= {"schedule.guided_resets_levels": [0, 0], "vg.horizon": 1, "model.updates": 1}
RIGGED |= {"task.termination": f"{__name__}:never"}


@pytest.mark.parametrize("kind", ["dqn", "reinforce"])
def test_a_learning_schedule_finds_that_cyber_training_pays(kind):
    settings = RIGGED | {"schedule.kind": kind, "checkpoint.every": 10**6}
    rows = train_tiny(Push, "dyna-ppo", steps=2400, settings=settings).metrics
    assert np.mean([row["schedule/real_share"] < 1 for row in rows[-30:]]) >= 0.8


def test_each_plan_is_credited_with_what_followed_its_training():
    class Remembering(DQN):
        def remember(self, progress, action, reward, next_progress):
            credited.append((action % 2, reward))  # an even corner has cyber training
            super().remember(progress, action, reward, next_progress)

    credited = []
    train_tiny(Push, "dyna-ppo", steps=300, settings=RIGGED, schedule=Remembering)
    assert set(credited) == {(0, 1), (1, -1)}


def test_the_training_process_rewards_the_action_just_taken():
    env = TrainingProcessEnv(f"{__name__}:Push", "dyna-ppo", RIGGED)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (0, 1, 1, 0, 0)] == [1, -1, -1, 1, 0]


def test_survival_counts_where_every_step_earns_the_same():
    settings = {"task.id": "CartPole-v1", "method": "dyna-ppo", "real.steps": 150, "steps": 600}
    run = Rounds(settings, heads=3)
    outcomes = [run.round(*[Plan()] * 3) and run.outcome for _ in range(4)]
    assert {mean for outcome in outcomes for mean in outcome.mean_rewards} == {1}
    assert any(outcome.reward for outcome in outcomes)
    scores = [[each.metrics[f"real/score_{head}"] for head in range(3)] for each in outcomes]
    assert any(len(set(each)) > 1 for each in scores)
    falls = run.world.fresh.terminated[-50:].sum().item()
    assert scores[-1][2] == pytest.approx(1 / (1 - 0.995 * (1 - falls / 50)))


def test_only_a_heads_own_rows_are_on_policy():
    class Watching(PPO):
        def update(self, batch, replay, progress):
            if batch.rows == 30:
                seen.append(batch.on_policy.view(3, -1).all(1).tolist())
            return {}

    seen = []
    Rounds({"learner.kind": Watching}, heads=3).round(CYBER, Plan(0, 1, 0.2, act_as=2), Plan())
    assert seen == [[True, False, False], [False, False, False], [False, True, True]]


def test_a_transfer_takes_the_optimisers_along():
    run = Rounds({"real.learn": False}, heads=2)
    run.round(CYBER, CYBER)
    run.round(Plan(copy_from=1), Plan())
    for part in ("learner", "value_gradient"):
        first, second = (getattr(head, part) for head in run.heads)
        assert_identical(first.policy_optimizer.means, second.policy_optimizer.means)
        assert not torch.equal(first.generator.get_state(), second.generator.get_state())


def test_the_logged_gradient_is_the_applied_one():
    run = Rounds()
    optimizer, norms = run.heads[0].value_gradient.policy_optimizer, []
    step = optimizer.step
    optimizer.step = lambda *arguments: norms.append(step(*arguments)) or norms[-1]
    assert run.round(CYBER)["vg/grad_norm"] == pytest.approx(np.mean(norms))


def test_the_tracked_gradient_is_the_one_that_would_be_applied():
    vg = value_gradient(exact_env(), {"vg.temperature": 0.1})
    vg.agent.observe(make_batch(reward=[3, 5]))
    same_noise = torch.Generator().set_state(vg.generator.get_state())
    tracked = track(vg, STARTS, 0, same_noise)["grad_norm"]
    assert tracked.item() == pytest.approx(vg.update(STARTS, 0)["grad_norm"].item(), rel=1e-4)


def test_a_shared_trunk_adds_nothing_where_the_action_changes_nothing(generator):
    env = exact_env(reward=lambda state, action: 0 * action[:, 0])
    env.model.step = lambda s, a, *_: Step(s + 0 * a, 0 * a[:, 0], torch.zeros(len(s), dtype=bool))
    vg = value_gradient(env)
    vg.agent.critic.net.share_trunk(vg.agent.policy.net)
    assert track(vg, STARTS + 1, 0, generator)["grad_norm"] == 0


def test_without_cyber_training_the_live_critic_is_tracked():
    runs = [Rounds(), Rounds()]
    for weight in runs[1].head.agent.critic.target_net.parameters():
        weight.fill_(9)
    first, second = (run.round(Plan())["vg/value_grad_norm"] for run in runs)
    assert first == second > 0


@pytest.mark.parametrize("method", ["dyna-ddpg", "dyna-td3", "dyna-sac"])
def test_a_value_gradient_moves_an_off_policy_target_at_its_own_rate(method):
    run = Rounds({"method": method, "vg.updates": 1})
    run.round(CYBER)
    critic, before = run.head.agent.critic, flat(run.head.agent.critic.target_net)
    run.heads[0].value_gradient.update(torch.ones(4, 2), 0)
    torch.testing.assert_close(flat(critic.target_net), before.lerp(flat(critic.net), 0.005))


def test_the_real_return_includes_episodes_that_were_cut():
    run = Rounds({"real.episode_steps": 10, "real.warmup": 35})
    metrics = run.round(Plan())
    assert metrics["real/episode_length"] == pytest.approx(35 / 3)
    assert metrics["real/return"] == pytest.approx(35 / 3 * metrics["real/mean_reward"])
