"""Tasks as users write them, sound and faulty."""

import os
import signal
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Point(gym.Env):
    """Steer a point on a line to 0. `fault` strikes at the step that a file named "armed" holds."""

    def __init__(self, fault=None, reward_scale=1.0):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.fault, self.reward_scale, self.steps = fault, reward_scale, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1)
        return np.array([self.position, 1.0]), {}

    def step(self, action):
        self.steps += 1
        self.position += 0.2 * float(action[0])
        observation, reward = np.array([self.position, 1.0]), -abs(self.position)
        if self.fault and Path("armed").exists() and self.steps == int(Path("armed").read_text()):
            if self.fault == "raise":
                raise ValueError("the motor fell off")
            while self.fault == "wait" and Path("armed").exists():
                time.sleep(0.1)
            if self.fault == "hoard":
                self.hoard = np.ones(200_000_000)
                time.sleep(30)
            if self.fault.startswith("SIG"):
                os.kill(os.getpid(), getattr(signal, self.fault))
            observation[0] = np.nan if self.fault == "observation" else observation[0]
            reward = np.nan if self.fault == "reward" else reward
        return observation, reward * self.reward_scale, False, False, {}


class Unsaveable(Point):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class Awkward(gym.Env):
    """A Dict of reused arrays on wild scales, lopsided float64 actions and NumPy scalars."""

    def __init__(self, length=10):
        box = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.observation_space = gym.spaces.Dict(huge=box, tiny=gym.spaces.Dict(inner=box))
        self.action_space = gym.spaces.Box(np.array([2.0, -9]), np.array([3.0, 0]), dtype=float)
        self.length, self.huge, self.tiny = length, np.zeros(2, "f"), np.zeros(2, "f")

    def _observe(self):
        self.huge[0], self.tiny[0] = 1e6 * self.time, 1e-5 * self.time
        return {"tiny": {"inner": self.tiny}, "huge": self.huge}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        ended = np.bool_(self.time == self.length)
        return self._observe(), np.float32(-abs(action[0] - 2.8)), ended, np.False_, {}


class Clock(gym.Env):
    """Observes and earns its step's number, up to 10."""

    observation_space, action_space = gym.spaces.Box(0, 99, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.tick = 0
        return np.float32([0]), {}

    def step(self, action):
        self.tick += 1
        return np.float32([self.tick]), self.tick, False, self.tick >= 10, {}


class Drawn(Clock):
    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def render(self):
        return np.full((16, 16, 3), 20 * self.tick, np.uint8)


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


gym.register("Point-v0", Point, max_episode_steps=15, disable_env_checker=True)
gym.register("Unsaveable-v0", Unsaveable, max_episode_steps=15, disable_env_checker=True)
