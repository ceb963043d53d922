"""What a task observes and accepts, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mbrl.config.derived import Sizes
from mbrl.errors import InputError
from mbrl.tasks import actions

Array = NDArray[Any]
TIME_STEP = 0.001  # the time feature's growth per step
MAX_OPTIONS = 10_000  # of all the choices of an action together


@dataclass(frozen=True)
class Spaces:
    """Observations and actions are flat float32 vectors.

    An action lists its continuous entries first, and then each discrete choice, one-hot.
    """

    observation_size: int  # with the time feature, if there is one
    action_form: actions.Form
    timed: bool = False
    observation_keys: tuple[tuple[str, ...], ...] = ()  # paths into a Dict observation
    known_termination: bool = False  # a rule or a function says when an episode ends

    @cached_property
    def _entries(self) -> tuple[Array, Array, Array]:
        """The action's lowest and highest entries, and which of them are continuous."""
        low, high, is_continuous = np.array([*actions.entry_bounds(self.action_form)], float).T
        return low, high, is_continuous > 0

    @cached_property
    def low(self) -> tuple[float, ...]:
        """Of the continuous entries."""
        return tuple(self._entries[0][self._entries[2]].tolist())

    @cached_property
    def high(self) -> tuple[float, ...]:
        return tuple(self._entries[1][self._entries[2]].tolist())

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """The number of options of each discrete entry."""
        low, high, is_continuous = self._entries
        return tuple(map(int, (high - low + 1)[~is_continuous]))

    @cached_property
    def action_size(self) -> int:
        return len(self.low) + sum(self.choices)

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.observation_size + self.action_size, len(self._entries[0]))

    @property
    def discrete(self) -> bool:
        """Whether the action has no continuous entry."""
        return not self.low

    @property
    def observed_size(self) -> int:
        """Of the task's own observation, without the time feature."""
        return self.observation_size - self.timed

    def parts(self, observation: Mapping[str, Any]) -> list[Any]:
        """A Dict observation's arrays, in the order of its space's keys."""
        return [_lookup(observation, path) for path in self.observation_keys or [("",)]]

    def flatten(self, observation: Any, step: int) -> Array:
        """A fresh copy, since a task may reuse its array."""
        if self.observation_keys and isinstance(observation, Mapping):
            observation = np.concatenate([np.ravel(part) for part in self.parts(observation)])
        flat = np.array(observation, np.float32).ravel()
        return np.append(flat, np.float32(TIME_STEP * step)) if self.timed else flat

    def to_entries(self, task_actions: Array) -> Array:
        """Flat actions as the numbers that the task takes, side by side: [..., entries]."""
        low, high, is_continuous = self._entries
        if self.choices:
            edges = list(accumulate(self.choices[:-1], initial=len(self.low)))
            continuous, *scores = np.split(task_actions, edges, -1)
            task_actions = np.zeros((*continuous.shape[:-1], len(low))) + low
            task_actions[..., is_continuous] = continuous
            task_actions[..., ~is_continuous] += np.stack([x.argmax(-1) for x in scores], -1)
        # Rounding must not carry an action past its bounds.
        bounded: Array = np.minimum(np.maximum(task_actions, low), high)
        return bounded

    def for_env(self, task_action: Array) -> Any:
        """A flat action as `env.step` takes it."""
        return actions.assembled(self.action_form, self.to_entries(task_action))

    def from_env(self, given: Any, rows: int) -> Array:
        """So many actions, as `env.step` takes them or as rows of their entries, made flat."""
        low, _, is_continuous = self._entries
        try:
            if not isinstance(given, np.ndarray):
                given = np.array([self._side_by_side(action) for action in given], float)
        except (ValueError, TypeError, LookupError):
            raise InputError(f"Expected {rows} actions of {self.action_space()}.") from None
        if given.size != rows * len(low) or given.shape[:1] != (rows,):
            raise InputError(
                f"Expected actions of shape [{rows}, {len(low)}], not {list(given.shape)}."
            )
        entries = given.reshape(rows, -1)
        chosen = zip((entries - low)[:, ~is_continuous].T, self.choices, strict=True)
        one_hots = [column[:, None] == np.arange(options) for column, options in chosen]
        if not all(one_hot.any(1).all() for one_hot in one_hots):
            raise InputError(f"An action is out of bounds: it is not in {self.action_space()}.")
        return np.hstack([entries[:, is_continuous], *one_hots]).astype(np.float32)

    def _side_by_side(self, action: Any) -> Array:
        is_nested = isinstance(action, Mapping | tuple)
        return actions.side_by_side(self.action_form, action) if is_nested else np.ravel(action)

    def from_shares(self, shares: Array) -> Array:
        """Flat actions from numbers in [0, 1], [..., action_size], which keeps them uniform."""
        flat, size = shares.copy(), len(self.low)
        flat[..., :size] = self.low + shares[..., :size] * np.subtract(self.high, self.low)
        entries = self.to_entries(flat).reshape(-1, len(self._entries[0]))
        return self.from_env(entries, len(entries)).reshape(shares.shape)

    def difference(self, other: "Spaces") -> str:
        """How the other's sizes and bounds differ from these, or "" where they do not."""
        names = {"observed_size": "observation size", "action_size": "action size"}
        names |= {"low": "lowest action", "high": "highest action", "timed": "time feature"}
        names |= {"choices": "number of options by choice"}
        pairs = {text: (getattr(self, name), getattr(other, name)) for name, text in names.items()}
        found = [
            f"its {text} is {own}, not {new}" for text, (own, new) in pairs.items() if own != new
        ]
        return " and ".join(found[:2])

    def action_space(self) -> gym.Space[Any]:
        return actions.make_space(self.action_form)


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
    vectors, form = _vectors(env.observation_space), actions.read_form(env.action_space)
    if not any(actions.entry_bounds(form)):
        raise InputError(f"The task's action space is empty: {env.action_space}.")
    keys = tuple(path for path in vectors if path)
    spaces = Spaces(sum(vectors.values()) + timed, form, timed, keys)
    if sum(spaces.choices) > MAX_OPTIONS:
        raise InputError(
            f"The task's discrete actions have {sum(spaces.choices):,} options, and the limit is "
            f"{MAX_OPTIONS:,}: {env.action_space}. Make a wide range a float Box."
        )
    return spaces
