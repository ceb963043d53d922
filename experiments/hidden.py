"""Tasks that hide part of their state, or show it only as an image."""

from typing import Any

import gymnasium as gym
import numpy as np


def pendulum() -> gym.Env[Any, Any]:
    """Pendulum-v1 without its velocity."""
    space = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda x: x[:2], space)


def positions(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """A task of the control suite without its velocities."""
    return gym.wrappers.FilterObservation(env, ["position"])


class Cue(gym.Env[np.ndarray, Any]):
    """The first observation shows a side, and steps 31 to 35 pay for acting towards it.

    The best return is 5, and one that has forgotten the cue earns 0 on average.
    """

    def __init__(self, delay: int = 30) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self.delay, self.length = delay, delay + 5

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.time, self.side = 0, float(self.np_random.choice([-1, 1]))
        return np.float32([self.side, 0]), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        self.time += 1
        reward = self.side * float(action[0]) * (self.time > self.delay)
        return np.float32([0, self.time / self.length]), reward, self.time == self.length, False, {}


class Spot(gym.Env[np.ndarray, Any]):
    """Push a sliding red spot onto a green one, in an image of 16 pixels a side.

    A step pays up to 1 for being there. Standing still earns about 12 in the 50 steps.
    """

    def __init__(self, side: int = 16) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.action_space = gym.spaces.Box(-1, 1, (2,))
        self.grid = np.stack(np.meshgrid(*[np.linspace(-1.2, 1.2, side)] * 2), -1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-0.8, 0.8, (2, 2))
        self.velocity = np.zeros(2)
        return self.image(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Any]:
        moved = np.clip(self.place + 0.9 * self.velocity + 0.03 * np.asarray(action), -1, 1)
        self.place, self.velocity = moved, moved - self.place
        return self.image(), float(np.exp(-2 * np.linalg.norm(moved - self.goal))), False, False, {}

    def image(self) -> np.ndarray:
        spots = [np.exp(-12 * ((self.grid - at) ** 2).sum(-1)) for at in (self.place, self.goal)]
        return (255 * np.stack([*spots, 0 * spots[0]], -1)).astype(np.uint8)


gym.register("Cue-v0", Cue, max_episode_steps=1000)
gym.register("Spot-v0", Spot, max_episode_steps=50)
