"""A task of your own: push a puck on ice to the origin.

    mbrl train examples.my_task:Puck-v0 --task.args.friction 0.2 \
        --task.reward examples.my_task:reward --steps 3000
"""

from typing import Any

import gymnasium as gym
import numpy as np
from torch import Tensor


class Puck(gym.Env[np.ndarray, np.ndarray]):
    def __init__(self, friction: float = 0.1) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = gym.spaces.Box(-2, 3, (1,))
        self.friction = friction

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-1, 1), 0.0
        return np.array([self.position, self.speed]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Any]:
        self.speed += 0.1 * float(action[0]) - self.friction * self.speed
        self.position += 0.1 * self.speed
        return np.array([self.position, self.speed]), -abs(self.position), False, False, {}


def reward(state: Tensor, action: Tensor, next_state: Tensor) -> Tensor:
    """Optional. Without it, the model learns the reward."""
    return -next_state[:, 0].abs()


gym.register("Puck-v0", Puck, max_episode_steps=50)
