"""What a task observes and accepts, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mbrl.errors import InputError

Array = NDArray[Any]
TIME_STEP = 0.001  # the time feature's growth per step


@dataclass(frozen=True)
class Spaces:
    """Observations are flat float32 vectors. Discrete actions are one-hot, and have no bounds."""

    observation_size: int  # with the time feature, if there is one
    action_size: int
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    timed: bool = False
    observation_keys: tuple[tuple[str, ...], ...] = ()  # paths into a Dict observation
    action_shape: tuple[int, ...] = (-1,)
    action_dtype: str = "float32"
    first_action: int = 0
    known_termination: bool = False  # a rule or a function says when an episode ends

    @property
    def discrete(self) -> bool:
        return not self.low

    @property
    def observed_size(self) -> int:
        """Of the task's own observation, without the time feature."""
        return self.observation_size - self.timed

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.array(self.low, self.action_dtype), np.array(self.high, self.action_dtype)

    def parts(self, observation: Mapping[str, Any]) -> list[Any]:
        """A Dict observation's arrays, in the order of its space's keys."""
        return [_lookup(observation, path) for path in self.observation_keys or [("",)]]

    def flatten(self, observation: Any, step: int) -> Array:
        """A fresh copy, since a task may reuse its array."""
        if self.observation_keys and isinstance(observation, Mapping):
            observation = np.concatenate([np.ravel(part) for part in self.parts(observation)])
        flat = np.array(observation, np.float32).ravel()
        return np.append(flat, np.float32(TIME_STEP * step)) if self.timed else flat

    def for_env(self, task_action: Array) -> Any:
        """A flat or one-hot action as `env.step` takes it."""
        if self.discrete:
            return self.first_action + int(task_action.argmax())
        low, high = self.bounds  # rounding must not carry an action past them
        bounded = np.minimum(np.maximum(task_action, low), high)
        return bounded.astype(self.action_dtype, copy=False).reshape(self.action_shape)

    def from_env(self, actions: ArrayLike, rows: int) -> Array:
        """Actions as `env.step` takes them, [rows, ...], as flat or one-hot rows."""
        given, size = np.asarray(actions), 1 if self.discrete else self.action_size
        if given.size != rows * size or given.shape[:1] != (rows,):
            raise InputError(
                f"Expected actions of shape [{rows}, {size}], not {list(given.shape)}."
            )
        if not self.discrete:
            return given.reshape(rows, size).astype(np.float32)
        one_hot: Array = given.reshape(rows, 1) == self.first_action + np.arange(self.action_size)
        if not one_hot.any(1).all():
            raise InputError(f"An action is out of bounds: it is not in {self.action_space()}.")
        return one_hot.astype(np.float32)

    def difference(self, other: "Spaces") -> str:
        """How the other's sizes and bounds differ from these, or "" where they do not."""
        names = {"observed_size": "observation size", "action_size": "action size"}
        names |= {"low": "lowest action", "high": "highest action", "timed": "time feature"}
        pairs = {text: (getattr(self, name), getattr(other, name)) for name, text in names.items()}
        found = [
            f"its {text} is {own}, not {new}" for text, (own, new) in pairs.items() if own != new
        ]
        return " and ".join(found[:2])

    def action_space(self) -> gym.Space[Any]:
        if self.discrete:
            return gym.spaces.Discrete(self.action_size, start=self.first_action)
        low, high = (bound.reshape(self.action_shape) for bound in self.bounds)
        return gym.spaces.Box(low, high, dtype=low.dtype.type)


def _lookup(observation: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def _vectors(space: gym.Space[Any], path: tuple[str, ...] = ()) -> dict[tuple[str, ...], int]:
    if isinstance(space, gym.spaces.Dict):
        parts = [_vectors(inner, (*path, key)) for key, inner in space.items()]
        return {key: size for part in parts for key, size in part.items()}
    name = f"observation {'.'.join(path)!r}" if path else "observation"
    supported = "Observations must be Box vectors, or a Dict of them."
    if not isinstance(space, gym.spaces.Box):
        raise InputError(f"The task's {name} is {space}. {supported}")
    if len(space.shape) > 2 or (len(space.shape) == 2 and space.dtype == np.uint8):
        raise InputError(f"The task's {name} is an image of shape {space.shape}. {supported}")
    return {path: int(np.prod(space.shape))}


def read_spaces(env: gym.Env[Any, Any], timed: bool = False) -> Spaces:
    """Refuses what cannot be trained on, by name."""
    vectors, actions = _vectors(env.observation_space), env.action_space
    size, keys = sum(vectors.values()) + timed, tuple(path for path in vectors if path)
    if isinstance(actions, gym.spaces.Discrete):
        first = int(actions.start)
        return Spaces(size, int(actions.n), timed=timed, observation_keys=keys, first_action=first)
    if not isinstance(actions, gym.spaces.Box) or actions.low.dtype.kind != "f":
        raise InputError(
            f"The task's action space is {actions}. Actions must be a float Box, or Discrete."
        )
    low, high = tuple(actions.low.ravel().tolist()), tuple(actions.high.ravel().tolist())
    if max(map(abs, low + high)) >= 1e30:  # also the largest float, a common way to say infinity
        raise InputError(f"The task's actions are unbounded: {actions}. Give them finite bounds.")
    return Spaces(size, len(low), low, high, timed, keys, actions.shape, str(actions.dtype))
