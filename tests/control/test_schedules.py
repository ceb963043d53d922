from collections import Counter

import numpy as np
import pytest

from mbrl.config import resolve
from mbrl.control import Outcome, Plan
from mbrl.control.schedules import make_schedule
from mbrl.control.schedules.base import corners
from mbrl.control.schedules.multi_head import skewness


def schedule(kind, **settings):
    return make_schedule(resolve({"schedule.kind": kind, **settings}))


def test_fixed_follows_its_ramps_and_no_cyber_stays_real():
    ramped = schedule("fixed", schedule={"kind": "fixed", "real_share": [0.25, 0.75]})
    assert ramped.plan(0.5) == [Plan(0, 1, 0.5)]
    assert schedule("no-cyber").plan(0.5) == [Plan(0, 0, 1)]


def test_random_is_uniform_over_the_corners():
    chooser = schedule("random")
    counts = Counter(chooser.plan(0)[0] for _ in range(4000))
    assert len(counts) == 8 and min(counts.values()) > 420


@pytest.mark.parametrize("kind", ["dqn", "reinforce"])
@pytest.mark.parametrize("best", [2, 7])
def test_a_learning_schedule_finds_the_best_corner(kind, best):
    trainer, rounds, hits = schedule(kind, seed=best), 300, []
    for done in range(rounds):
        hits.append(trainer.plan(done / rounds) == [corners(trainer.config)[best]])
        trainer.observe(Outcome((done + 1) / rounds, 1.0 if hits[-1] else -1.0, [0], {}))
    assert sum(hits[-50:]) >= 40


def test_the_dqns_memory_is_even_across_actions():
    trainer = schedule("dqn")
    for action in [*range(8)] * 4 + [0] * 100:
        trainer.remember(0, action, 1, 0)
    assert [len(rows) for rows in trainer.memory] == [4] * 8


@pytest.mark.parametrize(
    ("scores", "expected"), [([1, 1, 1], 0.5), ([0, 2, 2], 0.5), ([2, 0, 1], 2 / 3), ([1, 5, 1], 1)]
)
def test_skewness_worked_by_hand(scores, expected):
    assert skewness(scores) == pytest.approx(expected)


def multi_head_rounds(mean_rewards):
    trainer = schedule("multi-head")
    rounds = [
        (trainer.plan(0), trainer.observe(Outcome(0.5, 0, each, {}))) for each in mean_rewards
    ]
    return trainer, *zip(*rounds, strict=True)


def test_a_clear_leader_is_referred_to_and_copied_but_not_in_ranked_rounds():
    trainer, plans, logs = multi_head_rounds([[1, 9, 1]] * 12)
    assert ["rank_dqn" in log for log in logs] == [False, False, True] * 4
    assert [logs[2][f"rank_{name}"] for name in ("dqn", "random", "no_cyber")] == [0.5, 2, 0.5]
    alone, following = [None] * 3, [1, None, 1]
    acting = [[plan.act_as for plan in each] for each in plans]
    assert acting == [alone] * 3 + [following, following, alone] * 3
    assert [each[0].copy_from for each in plans] == [None] * 9 + [1, None, None]
    assert {reward for rows in trainer.dqn.memory for _, _, reward, _ in rows} == {0.5, 2}


def test_pure_noise_seldom_overwrites_an_agent():
    _, _, logs = multi_head_rounds(np.random.default_rng(0).normal(size=(1500, 3)).tolist())
    assert sum(log["transfer"] for log in logs) / 500 < 0.04


def test_without_a_clear_leader_no_weights_move():
    _, plans, logs = multi_head_rounds([[1, 2, 3]] * 9)
    assert logs[-1]["skewness"] == pytest.approx(2 / 3)
    assert not any(each[0].copy_from for each in plans)


def adaptive_after(*rounds):
    trainer = schedule("adaptive")
    for changes in rounds:
        metrics = {"fresh_error": 0.01, "fresh_reward_error": 0.01, "disagreement": 0.1} | changes
        trainer.observe(Outcome(0.5, 0, [0], {f"model/{k}": v for k, v in metrics.items()}))
    return trainer.plan(0.5)[0]


def test_adaptive_trains_as_far_as_the_model_is_accurate():
    good, fair, bad = (adaptive_after({"fresh_error": error}) for error in (0.01, 0.35, 0.9))
    assert good.real_share == pytest.approx(schedule("fixed").plan(0.5)[0].real_share)
    assert good.real_share < fair.real_share < bad.real_share == 1
    assert good.horizon > fair.horizon > bad.horizon
    assert good.max_disagreement == pytest.approx(0.4)


def test_adaptive_distrusts_a_model_that_predicts_only_the_newest_rows():
    assert adaptive_after({"fresh_error": 0.01, "holdout_error": 0.8}).real_share == 1


@pytest.mark.parametrize(("real_return", "stops"), [(0, True), (8, False)])
def test_adaptive_stops_where_only_the_model_sees_an_improvement(real_return, stops):
    before = {"predicted_return": 1, "real_return": 1, "optimism": 0}
    after = {"predicted_return": 20, "real_return": real_return, "optimism": 2}
    assert (adaptive_after(before, after).real_share == 1) == stops
