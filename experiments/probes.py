"""Small tasks with a known best return. Each asks one question of a method.

    mbrl sweep experiments/probes.toml && python -m experiments.probes runs/probes

Each observes a place and the share of its time limit that has passed. An action from −1 to 1 is
read as an effort from 0 to 1.
"""

import sys
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

Outcome = tuple[float, bool]  # the reward, and whether the episode terminates


class Probe(gym.Env[np.ndarray, Any]):
    limit: ClassVar[int] = 100
    best: ClassVar[float]  # the highest expected return
    trap: ClassVar[float]  # that of the policy which the question tempts a method into

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def start(self) -> float:
        return self.np_random.uniform(-1, 1)

    def outcome(self, effort: float) -> Outcome:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.time, self.place = 0, self.start()
        return self.observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        self.time += 1
        reward, terminated = self.outcome((float(action[0]) + 1) / 2)
        return self.observation(), float(reward), bool(terminated), False, {}

    def observation(self) -> np.ndarray:
        return np.float32([self.place, self.time / self.limit])

    def move(self, effort: float, speed: float = 0.1) -> None:
        self.place = float(np.clip(self.place + speed * (2 * effort - 1), -2, 2))

    def happens(self, chance: float) -> bool:
        return self.np_random.random() < chance


class Risk(Probe):
    """Does it forgo twice the reward to avoid a crash on one step in twenty?"""

    best, trap = 100, 39.8  # taking the risk in the last 20 steps alone would earn 6 more

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 1 + effort, self.happens(0.05 * effort)


class Ledge(Probe):
    """The reward grows towards a ledge at 1. Does it stop short of it?"""

    best, trap = 195.5, 14.5

    def start(self) -> float:
        return 0.0

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 1 + self.place, self.place > 1


class RarePrize(Probe):
    """Does it give up a sure 0.1 for a prize of 20 on one step in fifty?"""

    best, trap = 40, 10

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 0.1 * (1 - effort) + 20 * self.happens(0.02 * effort), False


class RareFine(Probe):
    """Does it give up a sure 0.3 to avoid a fine of 40 on one step in fifty?"""

    best, trap = 0, -50

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 0.3 * effort - 40 * self.happens(0.02 * effort), False


class LateReward(Probe):
    """Only the last 15 of 300 steps pay, for being at −0.5. Does it get there?"""

    limit, best, trap = 300, 15, 5.6

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return (1 - abs(self.place + 0.5)) * (self.time > self.limit - 15), False


class Patience(Probe):
    """What it does not spend is paid threefold at step 150. Does it save?"""

    limit, best, trap = 150, 450, 150

    def start(self) -> float:
        return 0.0

    def outcome(self, effort: float) -> Outcome:
        self.place += effort / self.limit
        is_due = self.time == self.limit
        return 1 - effort + 3 * self.limit * self.place * is_due, is_due


class Impatience(Patience):
    """The same, but savings are halved. Does it spend?"""

    best, trap = 150, 75

    def outcome(self, effort: float) -> Outcome:
        reward, is_due = super().outcome(effort)
        return reward - 2.5 * self.limit * self.place * is_due, is_due


class Goal(Probe):
    """A goal at 1 pays 10 and ends the episode. Does it go there, at a small cost for effort?"""

    best, trap = 9.45, 0

    def start(self) -> float:
        return self.np_random.uniform(-0.2, 0.2)

    def outcome(self, effort: float) -> Outcome:
        self.move(effort, 0.1)
        return 10 * (self.place >= 1) - 0.05 * effort, self.place >= 1


class StepCost(Goal):
    """Each step costs 1 until it reaches that goal. Does it hurry?"""

    best, trap = -10.5, -100

    def outcome(self, effort: float) -> Outcome:
        self.move(effort, 0.1)
        return -1, self.place >= 1


class Noise(Probe):
    """Steps and rewards are noisy. Does it still keep its place near 0?"""

    best, trap = -8, -52

    def start(self) -> float:
        return 0.0

    def outcome(self, effort: float) -> Outcome:
        self.move(effort, 0.5)
        self.place += 0.1 * self.np_random.normal()
        return -abs(self.place) + 0.3 * self.np_random.normal(), False


class LongEpisode(Probe):
    """After 1,500 of 2,000 steps, the place that pays moves from 1 to −1. Does it follow?"""

    limit, best, trap = 2000, 1980, 1000

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 1 - abs(self.place - (1 if self.time <= 1500 else -1)), False


class Offset(Probe):
    """Every reward has 1,000 added. Does it still find the best place?"""

    best, trap = 99_997.5, 99_937.5

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return 1000 - abs(self.place - 0.5), False


class Scale(Probe):
    """Rewards are a few millionths. Does it still find the best place?"""

    best, trap = -2.5e-6, -62.5e-6

    def outcome(self, effort: float) -> Outcome:
        self.move(effort)
        return -1e-6 * abs(self.place - 0.5), False


PROBES = [Risk, Ledge, RarePrize, RareFine, LateReward, Patience, Impatience]
PROBES += [Goal, StepCost, Noise, LongEpisode, Offset, Scale]
for probe in PROBES:
    gym.register(f"{probe.__name__}-v0", probe, max_episode_steps=probe.limit)


def share_of_best(task: str, value: float) -> float:
    """0 for the trap's return, and 1 for the best."""
    [probe] = [each for each in PROBES if task.endswith(f":{each.__name__}-v0")]
    return (value - probe.trap) / (probe.best - probe.trap)


if __name__ == "__main__":
    from mbrl.analysis import load_curves

    finals = load_curves(sys.argv[1:]).groupby(["task", "method", "seed"])["return"].last()
    shares = finals.groupby("task").transform(lambda own: share_of_best(own.name, own))
    print(shares.unstack().round(2).to_string())
