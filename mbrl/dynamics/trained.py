"""A model for use after training: as a function of arrays, and as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from mbrl.dynamics.base import require_observations
from mbrl.dynamics.cyber import CyberEnv
from mbrl.errors import InputError
from mbrl.process_state import plain_float32
from mbrl.tasks.history import as_seen
from mbrl.tasks.observations import read_observations, written_like
from mbrl.tasks.spaces import Array, Spaces


class TrainedModel:
    """Works in the task's units. `dynamics` is the `Dynamics` itself, for work in torch."""

    def __init__(self, env: CyberEnv, spaces: Spaces, initial_states: Array, limit: int) -> None:
        self.cyber_env, self.dynamics, self.spaces = env, env.model, spaces
        self.initial_states, self.time_limit = initial_states, limit  # in decisions

    @plain_float32()
    @torch.no_grad()
    def predict(self, observation: Any, action: Any) -> tuple[Any, Array, Array]:
        """The mean next observation and reward, and whether termination is the likelier outcome.

        It takes [rows, ...] or one row, flat or in the task's own form, and answers likewise. A
        model with a history or a state of its own has no past to go by.
        """
        require_observations(self.dynamics, "predict")
        given = read_observations(self.spaces, observation)
        actions = self.spaces.from_env([action] if given.is_single else action, len(given.rows))
        step = self.cyber_env.mean(self.first_state(given.rows), torch.from_numpy(actions))
        following = written_like(self.spaces, given, self.dynamics.decode(step.next_state).numpy())
        row = 0 if given.is_single else slice(None)
        return following, step.reward.numpy()[row], step.terminated.numpy()[row]

    def first_state(self, rows: Array) -> torch.Tensor:
        return self.dynamics.observe(None, None, torch.tensor(as_seen(self.spaces, rows, 0)))

    def as_env(self) -> gym.Env[Any, Any]:
        """Samples its steps, up to the task's time limit.

        It starts from one of the run's initial states, or from `options["observation"]`.
        """
        require_observations(self.dynamics, "as_env")
        return ModelEnv(self)


class ModelEnv(gym.Env[Any, Any]):
    def __init__(self, model: TrainedModel) -> None:
        self.model, spaces = model, model.spaces
        flat = gym.spaces.Box(-np.inf, np.inf, (spaces.observed_size,))
        self.observation_space = spaces.observation_space if spaces.has_shapes else flat
        self.action_space = spaces.action_space()
        self.generator, self.steps = torch.Generator(), 0
        self.state: torch.Tensor | None = None

    @plain_float32()
    @torch.no_grad()
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.generator.manual_seed(int(self.np_random.integers(2**63)))
        spaces, first = self.model.spaces, (options or {}).get("observation")
        if first is None:
            rows = self.np_random.choice(self.model.initial_states, 1)[:, : spaces.observed_size]
        elif len(rows := read_observations(spaces, first).rows) > 1:
            raise InputError(f"An episode starts from one observation, not from {len(rows)}.")
        self.state, self.steps = self.model.first_state(rows), 0
        return spaces.unflatten(rows[0]), {}

    @plain_float32()
    @torch.no_grad()
    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset first.")
        row = torch.from_numpy(self.model.spaces.from_env([action], 1))
        self.state, reward, terminated = self.model.cyber_env.step(self.state, row, self.generator)
        self.steps += 1
        truncated = self.steps >= self.model.time_limit
        observation = self.model.spaces.unflatten(self.model.dynamics.decode(self.state)[0].numpy())
        return observation, float(reward), bool(terminated), truncated, {}
