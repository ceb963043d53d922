"""Dyna training as a Gymnasium environment (Dong et al., 2021)."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from mbrl.agents.trained import TrainedPolicy, greedy
from mbrl.config import resolve
from mbrl.control.assembly import assemble
from mbrl.control.controller import Controller
from mbrl.control.plan import Outcome, Plan
from mbrl.control.schedules.base import corners
from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.tasks.registry import proper_id
from mbrl.tasks.spaces import Array


class TrainingProcessEnv(gym.Env[Array, Any]):
    """One step is one round, and an episode is one run from scratch.

    The action is one of the eight corners or, with `continuous`, (a0, a1, a2) itself. The
    observation is the share of the budget used and, with `observe_more`, the model's error and
    the last reward. A step trains by the action and then takes the next real steps. Its reward is
    the sign of the change in their score, and 0 at the end, where no real steps follow.
    """

    def __init__(
        self,
        task: str,
        method: str = "dyna",
        settings: Mapping[str, Any] | None = None,
        *,
        continuous: bool = False,
        observe_more: bool = False,
    ) -> None:
        self.config = resolve({**(settings or {}), "task.id": proper_id(task), "method": method})
        if not (self.config.model.enabled and self.config.has_agent):
            raise InputError(f"{method} has no model to plan for, or no agent: use a dyna method.")
        if self.config.data or self.config.init_from:
            raise InputError("An episode is a run from scratch, without data or init_from.")
        self.observe_more = observe_more
        low = np.array([0, 0, -1] if observe_more else [0], np.float32)
        self.observation_space = gym.spaces.Box(low, np.ones_like(low))
        least = np.array([0, 0, min(self.config.schedule.real_share_levels)], np.float32)
        box = gym.spaces.Box(least, np.ones_like(least))
        self.action_space = box if continuous else gym.spaces.Discrete(8)
        self.controller: Controller | None = None
        self.outcome: Outcome | None = None  # of the real steps that await their training

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        run_seed = int(self.np_random.integers(2**31)) if seed is None else seed
        with process_settings():
            [self.controller] = assemble(self.config.model_copy(update={"seed": run_seed}))
            self.outcome = self.controller.act(Plan())
        return self._observation(0, 1, 0), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self.controller is None or self.outcome is None:
            raise gym.error.ResetNeeded("Call reset first: no run is in progress.")
        if isinstance(self.action_space, gym.spaces.Box):
            plan = Plan(*np.clip(action, self.action_space.low, self.action_space.high).tolist())
        else:
            plan = corners(self.config)[int(action)]
        controller, seen = self.controller, self.outcome
        with process_settings():
            metrics = seen.metrics | controller.learn(plan)
            self.outcome = controller.act(plan) if seen.progress < 1 else None
        reward = self.outcome.reward if self.outcome else 0.0
        metrics |= self.outcome.metrics if self.outcome else {}
        info = {name: value for name, value in metrics.items() if np.isfinite(value)}
        info["real_steps"] = controller.world.real_steps
        error = min(1, info.get("model/fresh_error", 1))
        return (
            self._observation(seen.progress, error, reward),
            reward,
            not self.outcome,
            False,
            info,
        )

    def policy(self) -> TrainedPolicy:
        """The policy that the present run has learned so far."""
        if self.controller is None:
            raise gym.error.ResetNeeded("Call reset first: no run is in progress.")
        agent = self.controller.averaged_agent
        assert agent is not None
        return greedy(agent.policy, self.config, self.controller.world.model)

    def close(self) -> None:
        if self.controller is not None:
            self.controller.real.task.close()

    def _observation(self, *values: float) -> Array:
        return np.array(values if self.observe_more else values[:1], np.float32)
