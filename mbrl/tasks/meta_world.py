"""Meta-World's tasks, under the protocol of TD-MPC2's results. Imports it only for such a task."""

from typing import Any

import gymnasium as gym
import numpy as np

from mbrl.errors import import_extra

NAMESPACE = "metaworld/"
EPISODE_STEPS = 200


def register() -> None:
    for name in import_extra("metaworld", "metaworld").ALL_V3_ENVIRONMENTS:
        if NAMESPACE + name not in gym.registry:
            entry = f"{__name__}:{MetaWorldTask.__name__}"
            gym.register(
                NAMESPACE + name, entry, max_episode_steps=EPISODE_STEPS, kwargs={"name": name}
            )


class MetaWorldTask(gym.Env[Any, Any]):
    """Each reset draws a new goal, which is observed. A success does not end the episode."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}  # noqa: RUF012

    def __init__(self, name: str, render_mode: str | None = None) -> None:
        kinds = import_extra("metaworld", "metaworld").ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE
        self.arm = kinds[f"{name}-goal-observable"](seed=0, render_mode=render_mode)
        self.arm._freeze_rand_vec, self.arm.seeded_rand_vec = False, True
        self.data, self.render_mode = self.arm.data, render_mode
        # Its own space bounds the goal to 0.
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (39,), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (4,))
        self.episode_seed = 0
        self.actions: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self._start(int(self.np_random.integers(2**31)))

    def _start(self, episode_seed: int) -> Any:
        self.episode_seed, self.actions = episode_seed, []
        self.arm.seed(episode_seed)  # its reset ignores a seed
        return self.arm.reset()

    def step(self, action: Any) -> Any:
        self.actions.append(np.array(action))
        return self.arm.step(action)

    def render(self) -> Any:
        return self.arm.render()

    def close(self) -> None:
        self.arm.close()

    def state_dict(self) -> tuple[Any, ...]:
        """Each of the fifty tasks keeps other attributes, so an episode is replayed instead."""
        return self.np_random, self.episode_seed, self.actions

    def load_state_dict(self, state: tuple[Any, ...]) -> None:
        self.np_random, episode_seed, actions = state
        self._start(episode_seed)
        for action in actions:
            self.step(action)
