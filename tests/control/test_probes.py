"""Tasks with a known best return, at a fraction of the default computation."""

import gymnasium as gym
import numpy as np
import pytest

import mbrl
from experiments.probes import PROBES, LateReward, Offset, Patience, RareFine, Risk, StepCost


def towards(goal, speed=0.1):
    return lambda place, time: np.clip((goal(time) - place) / speed, -1, 1)


def always(action):
    return lambda place, time: action


POLICIES = {  # the best one, and the trap
    "Risk": (always(-1), always(1)),
    "Ledge": (towards(lambda time: 0.999), always(1)),
    "RarePrize": (always(1), always(-1)),
    "RareFine": (always(-1), always(1)),
    "LateReward": (towards(lambda time: -0.5), always(0)),
    "Patience": (always(1), always(-1)),
    "Impatience": (always(-1), always(1)),
    "Goal": (always(1), always(-1)),
    "StepCost": (always(1), always(0)),
    "Noise": (towards(lambda time: 0, 0.5), always(0)),
    "LongEpisode": (towards(lambda time: 1 if time < 0.745 else -1), towards(lambda time: 1)),
    "Offset": (towards(lambda time: 0.5), always(0)),
    "Scale": (towards(lambda time: 0.5), always(0)),
}
LIGHT = {"agent.hidden": [32, 32], "vg.rollouts": 64, "vg.updates": 6, "cyber.batch": 1500}
LIGHT |= {"schedule.real_share": 0.055, "cyber.horizon": 15}
LIGHT |= {"model.updates": 25, "model.batch": 128, "eval.every": 10**6, "eval.episodes": 50}
LIGHT |= {"offpolicy.updates_per_step": 0.12}
LIGHT |= {"vg.temperature": 0.1}  # with so few updates, it would take long to fall


def returns(probe, policy):
    env, totals = gym.make(f"{probe.__name__}-v0"), np.zeros(20_000 // probe.limit)
    for seed in range(len(totals)):
        (observation, _), ends = env.reset(seed=seed), [False]
        while not any(ends):
            observation, reward, *ends, _ = env.step(np.float32([policy(*observation)]))
            totals[seed] += reward
    return totals


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.__name__)
def test_the_stated_returns_are_those_of_the_known_policies(probe):
    for policy, stated in zip(POLICIES[probe.__name__], (probe.best, probe.trap), strict=True):
        found = returns(probe, policy)
        margin = 0.02 * (probe.best - probe.trap) + 3 * found.std() / len(found) ** 0.5
        assert found.mean() == pytest.approx(stated, abs=margin)


class SoonerReward(LateReward):
    limit = 120


class SoonerPayout(Patience):
    limit, best, trap = 50, 150, 50


class LikelierFine(RareFine):
    trap = -170

    def outcome(self, effort):
        return 0.3 * effort - 40 * self.happens(0.05 * effort), False


QUICK = {Risk: 3500, LikelierFine: 3000, SoonerReward: 3000, SoonerPayout: 5000, StepCost: 2500}
QUICK |= {Offset: 3500}


@pytest.mark.parametrize("probe", QUICK, ids=lambda probe: probe.__name__)
def test_the_default_method_answers_the_question(probe):
    def task():
        return gym.wrappers.TimeLimit(probe(), probe.limit)

    run = mbrl.train(task, steps=QUICK[probe], settings=LIGHT, quiet=True)
    assert (run.final_return - probe.trap) / (probe.best - probe.trap) > 0.75
