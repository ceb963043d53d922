import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import mbrl
from mbrl.agents.actors import blind_actor
from mbrl.control import Plan, TrainingProcessEnv
from mbrl.tasks.termination import _RULES
from tests.helpers import POINT, TINY, Rounds, assert_identical, flat, train_tiny, weights
from tests.toy_tasks import Point

CYBER = Plan(real_share=0.2)


@pytest.mark.parametrize("kind", ["fixed", "multi-head"])
def test_an_independent_counter_equals_the_logged_steps(kind):
    made = []

    def factory():
        made.append(Point())
        return gym.wrappers.TimeLimit(made[-1], 15)

    last = train_tiny(factory, steps=107, settings={"schedule.kind": kind}).metrics[-1]
    evaluation, *training = made
    assert sum(env.steps for env in training) == last["real_steps"] == 107
    assert evaluation.steps == last["eval_steps"]


def test_the_discount_reaches_every_head_and_a_critic_that_the_learner_added():
    run = Rounds({"method": "dyna-qprop", "episodes_ahead": 4, "real.warmup": 60}, heads=2)
    logged = run.round(Plan(), Plan())["agent/discount"]
    assert [head.learner.q.discount for head in run.heads] == [logged] * 2 == [1 - 1 / 60] * 2


def test_cyber_rows_reach_only_the_bounded_simulation_buffer():
    with_cyber, without = Rounds({"cyber.capacity": 50}), Rounds()
    with_cyber.round(CYBER)
    without.round(Plan())
    assert with_cyber.head.cyber.steps > 80 and without.head.cyber.steps == 0
    assert len(with_cyber.heads[0].simulation_buffer) == 50
    for part in (
        lambda each: each.world.real_buffer.data,
        lambda each: each.world.model.ensemble.state_dict(),
        lambda each: each.heads[0].agent.policy.scaler.state_dict(),
        lambda each: each.heads[0].agent.reward_scaler.state_dict(),
    ):
        assert_identical(part(with_cyber), part(without))


@pytest.mark.parametrize("method", ["dyna", "dyna-trpo", "dyna-td3"])
def test_value_gradients_are_tracked_also_where_they_are_not_applied(method):
    row = train_tiny(method=method).metrics[2]
    for name in ("grad_norm", "reward_grad_norm", "value_grad_norm", "kl_real", "kl_cyber"):
        assert row[f"vg/{name}"] > 0
    assert 0 < abs(row["vg/cosine"]) <= 1 and 0 < abs(row["vg/member_agreement"]) <= 1
    assert (row["vg/kl_vg"] > 0) == (row["vg/updates"] > 0) == (method == "dyna")
    assert row["vg/skipped"] == 0
    assert row["model/predicted_return"] != row["model/real_return"] < 0


def test_the_real_share_sets_the_cyber_steps_and_the_horizon_follows_its_ramp():
    rows = train_tiny(method="dyna-ppo", settings={"cyber.horizon": [1, 5, 0.5]}).metrics
    assert [row["cyber/length"] for row in rows[1:]] == [1, 3, 5, 5, 5]
    assert rows[1]["cyber_steps"] == 4 * 20


@pytest.mark.parametrize("stored", [0, 0.3, 1])
def test_rollouts_start_from_stored_states_with_the_planned_probability(stored):
    run = Rounds()
    run.round(Plan())
    run.world.initial_observations = torch.full((1, 2), 99.0)
    starts = run.head.cyber.starts(Plan(stored_starts=stored), 2000)
    assert (starts[:, 0] != 99).float().mean().item() == pytest.approx(stored, abs=0.03)


def test_guided_resets_prefer_valuable_states_and_are_counted():
    run = Rounds({"method": "ppo", "real.learn": True, "real.warmup": 600, "steps": 600})
    run.heads[0].agent.value = lambda state, **_: state[:, 0].requires_grad_()
    run.heads[0].train = lambda *_: {}
    metrics = run.round(Plan(guided_resets=1))
    assert run.world.initial_observations[:, 0].mean() > 0.7
    assert 40 * 6 < metrics["real/resets"] <= 40 * 50


def test_heads_share_every_real_row_once_and_keep_cyber_rows_private():
    run = Rounds(heads=3)
    for _ in range(3):
        run.round(CYBER, CYBER, Plan())
    assert len(run.world.real_buffer.data.observation.unique(dim=0)) == run.world.real_steps == 70
    assert [len(head.simulation_buffer) > 0 for head in run.heads] == [True, True, False]
    assert [head.agent.policy.scaler.count for head in run.heads] == [70] * 3


def test_a_head_acts_as_another_or_takes_over_its_agent():
    run = Rounds({"real.learn": False}, heads=3)
    run.heads[2].agent.policy.net.layers[-1][1].data += 50
    run.round(Plan(copy_from=2), Plan(act_as=2), Plan())
    assert run.world.real_buffer.data.action[10:].min() > 40
    assert_identical(run.heads[0].agent.state_dict(), run.heads[2].agent.state_dict())
    assert flat(run.heads[1].agent.policy).max() < 40


@pytest.mark.parametrize("task", _RULES)
def test_every_task_trains_from_its_id(task, caplog):
    run = train_tiny(task, steps=50, settings={"task.args.max_episode_steps": 20})
    assert np.isfinite(run.final_return) and run.metrics[-1]["cyber_steps"] > 0
    is_reduced = task in ("Ant-v5", "Humanoid-v5")
    assert bool(run.info["task_args_from_preset"]) == is_reduced
    assert ("reduces the observations" in caplog.text) == is_reduced


def test_the_default_method_balances_a_real_pendulum():
    """One evaluation is a matter of luck, so five of seven must have the full return."""
    settings = {"eval.every": 500, "eval.episodes": 5}
    run = mbrl.train("InvertedPendulum-v5", steps=4000, settings=settings, quiet=True)
    returns = [row["eval/return"] for row in run.metrics if "eval/return" in row]
    assert returns[-7:].count(1000) >= 5, returns


@pytest.mark.filterwarnings("ignore:.*(alternative render modes|symmetric and normalized)")
@pytest.mark.parametrize("options", [{}, {"continuous": True, "observe_more": True}])
def test_the_training_process_passes_check_env(options):
    check_env(TrainingProcessEnv(POINT, "dyna", TINY, **options))


def test_the_training_process_is_the_round_of_mbrl_train():
    run = train_tiny(seed=3, settings={"schedule.real_share": 0.25})
    env = TrainingProcessEnv(POINT, "dyna", TINY, continuous=True)
    env.reset(seed=3)
    steps = [env.step(np.array([0, 1, 0.25])) for _ in range(5)]
    assert [step[2] for step in steps] == [False] * 4 + [True]
    changes = np.diff([row["real/mean_reward"] for row in run.metrics[1:]])
    assert [step[1] for step in steps] == [*np.sign(changes), 0]
    assert_identical(dict(env.controller.averaged_policy.state_dict()), weights(run))


def test_short_episodes_alternate_with_whole_ones_and_still_bootstrap():
    run = Rounds({"real.episode_steps": 9, "steps": 200})
    for _ in range(5):
        run.round(Plan())
    rows, episode = run.world.real_buffer.by_episode()
    assert episode.bincount().tolist() == [9, 9, 15, 9, 9, 15, 9, 9, 15, 9, 2]
    assert rows.truncated.sum() == 10 and not rows.terminated.any()


def test_no_episode_is_cut_while_whole_ones_terminate():
    run = Rounds({"task.id": "InvertedPendulum-v5"})
    source, actor = run.head.real, blind_actor(run.world.spaces, np.random.default_rng(0))
    assert source.collect(actor, 30, short=50).batch.terminated.any()
    collected = source.collect(actor, 300, short=5)
    assert collected.longest > 10 and not collected.batch.truncated[:-1].any()


def test_more_rollouts_make_up_for_early_ends():
    def after_two_steps(state, action, following):
        calls.extend([1] * (len(state) in (10, 20)))  # other sizes are trials
        return torch.full((len(state),), len(calls) % 4 == 2)

    calls = []
    run = train_tiny(method="dyna-ppo", steps=30, termination=after_two_steps)
    assert run.metrics[-1]["cyber_steps"] == 20 + 40


def test_effort_multiplies_every_kind_of_update():
    counts = []
    for effort in (1, 2):
        run = Rounds({"effort": effort, "cyber.by_merit": False})
        metrics = [run.round(CYBER) for _ in range(2)][-1]
        fitted = run.world.model.fitter.optimizer.count - TINY["model.first_updates"]
        counts.append([fitted, metrics["vg/updates"], run.heads[0].simulation_buffer.added])
    assert counts[1][:2] == [6, 32] == [2 * count for count in counts[0][:2]]
    assert counts[1][2] == pytest.approx(2 * counts[0][2], rel=0.2)
