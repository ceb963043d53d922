"""What holds of the defaults on any task."""

import gymnasium as gym
import pytest
import torch

import mbrl
from mbrl.config import resolve
from mbrl.config.derived import derived_discount
from mbrl.config.files import differences, to_settings
from mbrl.config.methods import METHODS
from mbrl.control import Plan
from mbrl.dynamics.merit import excess_error, unexplained, updated_merit
from tests.helpers import (
    POINT,
    Rounds,
    assert_identical,
    box,
    exact_env,
    flat,
    make_batch,
    timeless,
    train_tiny,
    weights,
)


@pytest.mark.parametrize("method", METHODS)
def test_no_learning_setting_depends_on_the_name_of_the_task(method):
    own = to_settings(resolve({"method": method, "task.id": "Mine-v0"}))
    for task in [name for name in gym.registry if name.endswith(("-v5", "-v1", "Continuous-v0"))]:
        changed = differences(own, to_settings(resolve({"method": method, "task.id": task})))
        assert all(key.startswith(("task.", "steps", "eval.")) for key in changed), task


@pytest.mark.parametrize("method", METHODS)
def test_a_longer_budget_continues_the_run(method):
    straight = train_tiny(method=method, out="straight", steps=110)
    train_tiny(method=method, steps=70)
    extended = mbrl.resume("run", 110, quiet=True)
    assert timeless(extended, "eval") == timeless(straight, "eval")
    assert_identical(weights(extended), weights(straight))


@pytest.mark.parametrize("method", [name for name in METHODS if name != "pets"])  # no weights
def test_the_scale_of_the_reward_makes_no_difference(method):
    small, large = (
        weights(train_tiny(POINT, method, f"{scale}", {"task.args.reward_scale": scale}, steps=50))
        for scale in (1 / 64, 1024)
    )
    torch.testing.assert_close(small, large, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("longest", "shown", "horizon"),
    [
        (5, {}, 50),
        (800, {}, 400),
        (40, {"limit": 1000}, 150),
        (40, {"limit": 200}, 100),
        (40, {"limit": 1000, "terminates": True}, 50),
        (10**5, {}, 1000),
        (200, {"terminates": True}, 100),
        (800, {"terminates": True}, 150),
        (90, {"has_clock": True, "terminates": True}, 270),
        (10**5, {"has_clock": True}, 1000),
    ],
)
def test_the_horizon_follows_the_episodes_unless_it_is_chosen(longest, shown, horizon):
    assert 1 / (1 - derived_discount(resolve(), longest, **shown)) == pytest.approx(horizon)
    assert derived_discount(resolve({"discount": 0.9999}), longest, **shown) == 0.9999


def test_the_discount_in_force_is_logged():
    used = []
    look = [lambda training, row: used.append(training.agent.discount)]
    settings = {"task.args.max_episode_steps": 30, "episodes_ahead": 2}
    run = train_tiny(settings=settings, callbacks=look)
    assert [row["agent/discount"] for row in run.metrics[1:]] == used
    assert used[-1] == pytest.approx(1 - 1 / 60)


@pytest.mark.parametrize(("key", "neutral"), [("model.noise_scale", 1), ("model.margin", 0)])
def test_the_noise_of_cyber_steps_follows_its_ramp(key, neutral):
    plain, noisy = (
        train_tiny(out=name, steps=50, settings={key: ramp}).metrics
        for name, ramp in (("plain", neutral), ("noisy", [neutral, 3, 30]))
    )
    assert plain[1]["cyber/mean_reward"] == noisy[1]["cyber/mean_reward"]
    assert plain[2]["cyber/mean_reward"] != noisy[2]["cyber/mean_reward"]


def test_a_derived_width_is_recorded_and_a_given_one_wins_also_over_that_record():
    small = {"real.warmup": 30, "model.first_updates": 1, "schedule.kind": "no-cyber"}
    derived = mbrl.train(POINT, steps=30, out="derived", settings=small)
    given = mbrl.train(None, config=derived.config_file, settings={"model.hidden": [200]})
    for run, hidden in ((derived, (27, 27, 27)), (given, (200,))):
        assert run.config.model.hidden == hidden
        assert mbrl.load_model(run).dynamics.ensemble.net.weight0.shape[-1] == hidden[0]
    assert "model.hidden" not in derived.info["overrides"]


def test_merit_is_scored_on_rows_that_the_model_has_not_learned(monkeypatch):
    def excess(env, unseen, seen):
        trained = run.world.real_buffer.data.select(torch.cat(slots).unique()).reward
        scored.append((unseen.rows, torch.isin(unseen.reward, trained).sum().item()))
        return 0

    run, slots, scored = Rounds(), [], []
    loss = run.world.model.loss
    run.world.model.loss = lambda replay, own: slots.append(own.flatten()) or loss(replay, own)
    monkeypatch.setattr("mbrl.control.world.excess_error", excess)
    for _ in range(3):
        run.round(Plan())
    assert scored == [(23, 0), (23, 0)]


@pytest.mark.parametrize(("gain", "merit"), [(1, 1), (-1, 0.5)])
def test_a_model_loses_merit_for_its_own_error_and_not_for_the_noise(gain, merit, generator):
    state, action, noise = torch.randn(3, 1000, 1, generator=generator)
    real = make_batch(
        observation=state,
        task_action=action,
        next_observation=state + gain * action + 2 * noise,
    )
    env = exact_env(reward=lambda state, action: torch.zeros(len(state)))
    env.observe(real)
    assert updated_merit(1, float(excess_error(env, real, real)), 0) == merit


@pytest.mark.parametrize(("size", "merit"), [(10, 1), (28, 0.75), (40, 0.5)])
def test_a_model_loses_merit_where_it_misses_many_changes(size, merit, generator):
    state, action, noise = torch.randn(3, 4000, size, generator=generator)
    real = make_batch(
        observation=state, task_action=action, next_observation=state + action + noise
    )
    env = exact_env(spaces=box(size, [-1] * size, [1] * size))
    env.observe(real)
    missed = float(unexplained(env, real))
    assert missed == pytest.approx(size / 2, rel=0.02)
    assert updated_merit(1, 0, missed) == pytest.approx(merit, abs=0.03)


@pytest.mark.parametrize("is_given", [False, True])
def test_no_merit_is_lost_on_a_constant_or_on_a_given_reward(is_given, generator):
    state, action = torch.randn(2, 1000, 1, generator=generator)
    real = make_batch(observation=state, task_action=action, next_observation=state + action)
    env = exact_env(reward=lambda state, action: torch.full((len(state),), 1e-4))
    if is_given:
        real, env.reward = real._replace(reward=state[:, 0]), lambda *step: 5 * step[1][:, 0]
    env.observe(real)
    assert excess_error(env, real, real) == pytest.approx(0, abs=1e-6)


def test_with_a_useless_model_the_agent_learns_from_real_data(caplog):
    settings = {"model.hidden": [1], "model.first_updates": 20, "model.updates": 5}
    settings |= {"model.linear": False, "model.probabilistic": False}  # or those would learn it
    settings |= {"model.learning_rate": 1e-9, "cyber.batch": 500, "vg.updates": 1}
    settings |= {"schedule.real_share": 0.5, "eval.every": 9999, "agent.hidden": [32, 32]}
    run = mbrl.train(POINT, steps=3000, out="run", settings=settings, quiet=True)
    last = run.metrics[-1]
    assert caplog.text.count("The model is poor") == 1
    assert last["model/merit"] < 0.01 and last["vg/kl_real"] > 0 == last["vg/updates"]
    assert run.final_return > run.metrics[0]["eval/return"] / 3


def test_the_policy_that_is_saved_is_an_average_and_the_one_that_acts_is_not():
    def keep(training, row):
        latest.append(flat(training.agent.policy))

    latest = []
    plain = train_tiny(out="plain", steps=50, settings={"agent.averaging": 1}, callbacks=[keep])
    averaged = train_tiny(steps=50, settings={"agent.averaging": [1, 4, 30]}, callbacks=[keep])
    first, second, _, average = latest
    torch.testing.assert_close(average, first.lerp(second, 1 / 4))
    assert not torch.equal(weights(averaged)["net.weight0"], weights(plain)["net.weight0"])
    assert averaged.metrics[-1]["real/mean_reward"] == plain.metrics[-1]["real/mean_reward"]


@pytest.mark.parametrize(("scale", "is_curious"), [(0, True), (1, False)])
def test_curiosity_acts_only_while_all_rewards_are_alike(scale, is_curious):
    settings = {"task.args.reward_scale": scale, "steps": 50}
    curious = train_tiny(settings=settings).metrics[-1]
    plain = train_tiny(out="plain", settings=settings | {"cyber.curiosity": 0}).metrics[-1]
    assert (curious["cyber/mean_reward"] > plain["cyber/mean_reward"]) == is_curious


def test_the_usual_disagreement_is_that_on_real_rows_and_a_lone_member_earns_no_bonus(monkeypatch):
    monkeypatch.setattr(
        "mbrl.control.world.LANDMARKS", 20_000
    )  # so that a sample's median is exact
    settings = {"cyber.disagreement_bonus": 0.3, "real.warmup": 101}
    run, lone = Rounds(settings), Rounds(settings | {"model.members": 1})
    for each in (run, lone):
        each.round(Plan())
    rows, bonus = run.world.real_buffer.data, run.world.distortion.bonus
    usual = run.world.env.disagreement(rows.observation, rows.task_action).median()
    expected = run.world.env.mean(rows.observation, rows.task_action).reward
    size = min(expected.square().mean().sqrt(), 5 * expected.std())
    assert [*map(float, bonus)] == pytest.approx([0.3 * size.item(), usual.item()], rel=0.1)
    assert lone.world.distortion.bonus is None


def test_a2c_keeps_its_values_plausible_in_the_model_and_learns_reacher():
    def look(training, row):
        values.append(training.agent.value(training.fresh.observation).mean().item())

    values, settings = [], {"eval.every": 9999}
    run = mbrl.train("Reacher-v5", "dyna-a2c", 2500, 3, settings=settings, callbacks=[look])
    assert max(values) < 0  # as every reward is
    assert run.final_return > -10  # standing still earns -10.4


def test_the_bonus_ends_with_the_first_termination():
    (run := Rounds()).round(Plan())
    assert run.world.distortion.bonus is not None
    run.world.real_buffer.data.terminated[0] = True
    run.round(Plan())
    assert run.world.distortion.bonus is None


@pytest.mark.parametrize(
    ("merit", "real_share", "held"), [(1, 0.5, 0.8), (0.5, 0.5, 0.4), (1, 1, 0)]
)
def test_noise_is_held_as_far_as_the_model_teaches(merit, real_share, held):
    run = Rounds({"real.noise_correlation": 0.8})
    run.world.merit = merit
    rows = run.head.collect(Plan(real_share=real_share), 1000, 1000).batch
    assert 1 - rows.on_policy.float().mean().item() == pytest.approx(held, abs=0.04)


def test_a_hopeless_model_is_seldom_fitted_but_to_every_row():
    (run := Rounds({"steps": 999, "cyber.by_merit": False})).round(Plan())
    run.world.merit = 0.0
    assert ["model/loss" in run.round(Plan()) for _ in range(10)] == [False] * 9 + [True]
    assert run.world.env.scaler.count == len(run.world.real_buffer) == 230
