"""A changed task for warm starts: `--task.wrappers experiments.heavier:Heavier`."""

from typing import Any

import gymnasium as gym
import mujoco


class Heavier(gym.Wrapper[Any, Any, Any, Any]):
    """Every body of a MuJoCo task weighs a fifth more."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        model = env.unwrapped.model
        model.body_mass[:] *= 1.2
        model.body_inertia[:] *= 1.2
        mujoco.mj_setConst(model, mujoco.MjData(model))
