import shutil

import numpy as np
import pytest
import torch

import mbrl
from examples.my_model import Linear
from mbrl.agents.actors import make_actor
from mbrl.agents.planner import Planner, colouring
from mbrl.cli import main
from mbrl.config import resolve
from mbrl.dynamics import Step
from mbrl.store.saved import SavedRun
from tests.helpers import ROOT, discrete, exact_env, make_batch, make_learner, train_tiny

WIDE = {"plan.horizon": 6, "plan.candidates": 400, "plan.elites": 20, "plan.iterations": 8}


def planned(state, env, agent=None, penalty=0, **settings):
    config = resolve({"method": "pets", "discount": 0.9} | WIDE | settings)
    return Planner(env, config, agent, 0, penalty=penalty)(np.float32([state]), None)


@pytest.mark.parametrize(("exponent", "low", "high"), [(0, -0.01, 0.01), (2, 0.6, 0.95)])
def test_coloured_noise_has_variance_1_and_is_smooth(exponent, low, high):
    covariance = colouring(12, exponent) @ colouring(12, exponent).T
    assert covariance.diag().tolist() == pytest.approx([1] * 12, abs=1e-5)
    assert low < covariance[3, 4] < high


def test_it_finds_the_optimum_of_a_linear_quadratic_task():
    assert planned(0.8, exact_env()).task_action == pytest.approx(-0.588 * 0.8, abs=0.03)


def test_it_heeds_given_reward_and_termination():
    env = exact_env(lambda state, action, following: following[:, 0] > 0.5)
    env.reward = lambda state, action, following: 1 + following[:, 0]
    assert 0.3 < planned(0, env).task_action <= 0.5  # as far right as it can go and live


def test_discrete_actions():
    env = exact_env(
        reward=lambda state, action: action @ torch.tensor([0.0, 0, 1, 0.5]), spaces=discrete(1, 4)
    )
    assert planned(0, env).task_action.tolist() == [0, 0, 1, 0]


def test_the_critic_closes_a_short_plan():
    agent = make_learner("ppo", {"discount": 0.9}).agent
    agent.value = lambda state: -1.588 * state[:, 0] ** 2
    act = planned(0.8, exact_env(), agent=agent, **{"plan.horizon": 1})
    assert act.task_action == pytest.approx(-0.588 * 0.8, abs=0.03) and not act.on_policy


def test_a_plan_is_kept_and_shifted_within_an_episode_only():
    env = exact_env(reward=lambda state, action: -((action[:, 0] - 0.8) ** 2))
    few = {"plan.horizon": 4, "plan.candidates": 12, "plan.elites": 4, "plan.iterations": 1}
    planner, state = Planner(env, resolve({"method": "pets"} | few), None, 0), np.float32([0])
    fresh, carried = (
        np.mean([planner(state, memory).task_action for _ in range(40)])
        for memory in (None, state[:0])
    )
    assert carried > fresh + 0.15


def test_exploring_adds_the_policys_own_noise():
    agent = make_learner("ppo", {"discount": 0.9, "agent.initial_std": 0.3}).agent
    ordinary = make_actor(agent.policy, np.random.default_rng(0))
    planner = Planner(exact_env(), resolve({"method": "dyna-mpc"}), agent, 0, ordinary)
    actions = [planner(np.float32([0]), None).action for _ in range(200)]
    assert np.std(actions) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(
    ("task", "method", "own"),
    [
        ("Pendulum-v1", "pets", {}),
        ("CartPole-v1", "pets", {}),
        ("Pendulum-v1", "dyna-mpc", {}),
        ("Pendulum-v1", "pets", {"model": Linear}),
    ],
)
def test_the_logged_return_is_that_of_the_saved_planner(task, method, own):
    run = train_tiny(task, method, settings={"task.args.max_episode_steps": 12}, **own)
    assert mbrl.evaluate(run, **own) == [run.final_return]
    state = mbrl.load_transitions(run)["observation"][0]
    alone = shutil.copy(run.policy_file, "alone.pt")
    assert mbrl.load_policy(alone, **own)(state) == mbrl.load_policy(run, **own)(state)
    assert not SavedRun(run, imports=False).real_buffer.data.on_policy[30:].any()
    assert ("vg/updates" in run.metrics[-1]) == (method == "dyna-mpc")


def test_a_planner_is_diagnosed_and_steers_the_point_home():
    run = train_tiny(
        method="pets",
        steps=50,
        model="examples.my_model:Linear",
        settings={
            "task.reward": f"{__name__}:closeness",
            "plan.candidates": 30,
            "eval.episodes": 3,
        },
    )
    assert run.final_return > run.metrics[0]["eval/return"] / 4
    assert main(["diagnose", "run"]) == 0


def closeness(state, action, following):
    return -following[:, 0].abs()


@pytest.mark.parametrize("name", ["dyna", "dyna-sac", "multi-head"])
def test_eval_plans_with_a_released_run(name, capsys):
    run = mbrl.Run(ROOT / "tests/runs/format-1" / name)
    assert main(["eval", str(run.path), "--plan"]) == 0
    [planned_return] = mbrl.evaluate(run, plan=True)
    assert (
        f"{planned_return:,.1f}" in capsys.readouterr().out and planned_return != run.final_return
    )


def test_eval_plans_with_discrete_options_and_refuses_a_run_without_a_model(capsys):
    def paid(side):
        return lambda state, action, following: 100 * action[:, side]  # a fall costs up to 200

    run = train_tiny("CartPole-v1", "dyna-hppo", reward=paid(0), settings={"plan.candidates": 64})
    for side in (0, 1):  # the plan follows the reward, whatever the policy has learned
        planner = SavedRun(run, {"task.reward": paid(side)}).trained_policy(plan=True)
        assert [planner([0, 0, 0, 0]) for _ in range(5)] == [side] * 5
    assert main(["eval", str(ROOT / "tests/runs/format-1/hppo"), "--plan"]) == 2
    assert "has no model" in capsys.readouterr().err


def test_of_the_plans_that_survive_the_one_that_strays_least_wins():
    env = exact_env(lambda state, action, following: following[:, 0] < -0.5)
    env.reward = lambda state, action, following: torch.ones(len(state))
    env.observe(make_batch(next_observation=[[-1], [1]], reward=[1, 1]))
    assert planned(0, env).task_action == pytest.approx(0, abs=0.05)


def test_a_plan_weighs_a_gain_against_a_small_risk():
    def step(state, action, *_):
        effort = (action[:, 0] + 1) / 2
        return Step(state, 1 + 0.2 * effort, effort > 9, chance=0.3 * effort)

    env = exact_env()
    env.model.step = step
    assert planned(0, env).task_action < -0.9


@pytest.mark.parametrize(("penalty", "action"), [(0, 1), (2, 0.25)])
def test_a_plan_pays_the_offline_penalty(penalty, action):
    env = exact_env(reward=lambda state, action: action[:, 0])
    env.disagreement = lambda state, action: action[:, 0] ** 2
    found = planned(0, env, penalty=penalty, **{"plan.horizon": 1})
    assert found.task_action == pytest.approx(action, abs=0.03)
