"""A model for use after training: as a function of arrays, and as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike

from mbrl.dynamics.base import require_observations
from mbrl.dynamics.cyber import CyberEnv
from mbrl.errors import InputError
from mbrl.process_state import float32_by_default
from mbrl.tasks.spaces import Array, Spaces


class TrainedModel:
    """Works in the task's units. `dynamics` is the `Dynamics` itself, for work in torch."""

    def __init__(self, env: CyberEnv, spaces: Spaces, initial_states: Array, limit: int) -> None:
        self.cyber_env, self.dynamics, self.spaces = env, env.model, spaces
        self.initial_states, self.time_limit = initial_states, limit  # in decisions

    @float32_by_default()
    @torch.no_grad()
    def predict(self, observation: ArrayLike, action: Any) -> tuple[Array, Array, Array]:
        """The mean next observation and reward, and whether termination is the likelier outcome.

        It takes [rows, ...] or one row. A model with a state of its own has no past to go by.
        """
        require_observations(self.dynamics, "predict")
        state, size = np.array(observation, np.float32), self.spaces.observed_size
        if is_single := state.ndim == 1:
            state, action = state[None], [action]
        if state.ndim != 2 or state.shape[1] != size or not np.isfinite(state).all():
            raise InputError(
                f"The model takes finite observations [rows, {size}], not {list(state.shape)}."
            )
        state = np.pad(state, ((0, 0), (0, self.spaces.timed)))
        actions = self.spaces.from_env(action, len(state))
        first = self.dynamics.observe(None, None, torch.from_numpy(state))
        step = self.cyber_env.mean(first, torch.from_numpy(actions))
        row = 0 if is_single else slice(None)
        following = self.dynamics.decode(step.next_state)[:, :size].numpy()
        return following[row], step.reward.numpy()[row], step.terminated.numpy()[row]

    def as_env(self) -> gym.Env[Array, Any]:
        """Samples its steps, from the run's stored initial states up to the task's time limit."""
        require_observations(self.dynamics, "as_env")
        return ModelEnv(self)


class ModelEnv(gym.Env[Array, Any]):
    def __init__(self, model: TrainedModel) -> None:
        self.model, spaces = model, model.spaces
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (spaces.observed_size,))
        self.action_space = spaces.action_space()
        self.generator, self.steps = torch.Generator(), 0
        self.state: torch.Tensor | None = None

    @float32_by_default()
    @torch.no_grad()
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.generator.manual_seed(int(self.np_random.integers(2**63)))
        first = torch.from_numpy(self.np_random.choice(self.model.initial_states, 1))
        self.state = self.model.dynamics.observe(None, None, first)
        self.steps = 0
        return self._observation(first), {}

    @float32_by_default()
    @torch.no_grad()
    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset first.")
        row = torch.from_numpy(self.model.spaces.from_env([action], 1))
        self.state, reward, terminated = self.model.cyber_env.step(self.state, row, self.generator)
        self.steps += 1
        truncated = self.steps >= self.model.time_limit
        observation = self._observation(self.model.dynamics.decode(self.state))
        return observation, float(reward), bool(terminated), truncated, {}

    def _observation(self, rows: torch.Tensor) -> Array:
        return rows[0, : self.model.spaces.observed_size].numpy().copy()
