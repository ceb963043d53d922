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
from mbrl.tasks import forms
from mbrl.tasks.images import Image, find_images, with_conformed

Array = NDArray[Any]
TIME_STEP = 0.001  # the time feature's growth per step
NO_BOUND = 1e9  # from here on, an action's bound is a way of saying that there is none
MAX_OPTIONS = 10_000  # of all the choices of an action together


@dataclass(frozen=True)
class Spaces:
    """Observations and actions are flat float32 vectors.

    An action lists its continuous entries first, and then each discrete choice, one-hot.
    """

    observation_form: forms.Form
    action_form: forms.Form
    timed: bool = False  # the time feature follows the observation
    known_termination: bool = False  # a rule or a function says when an episode ends
    dropped: int = 0  # entries that the plain task has after these, and that a preset leaves out
    has_shapes: bool = True  # false where only a Dict's keys are known, and its total size
    history: int = 1  # the observations that are seen at once; the past precedes the time feature
    matrix_is_image: bool = False  # a large array of floats with two axes

    @cached_property
    def observation_space(self) -> gym.Space[Any]:
        """Without bounds, which a model need not keep to."""
        return forms.make_space(self.observation_form, is_bounded=False)

    @cached_property
    def observed_size(self) -> int:
        """Of the task's own observation, flat."""
        return gym.spaces.flatdim(self.observation_space)

    @property
    def observation_size(self) -> int:
        return self.plain_size + self.past_size

    @property
    def plain_size(self) -> int:
        """Without the history."""
        return self.observed_size + self.timed

    @property
    def past_size(self) -> int:
        return (self.history - 1) * (self.observed_size + self.action_size)

    @property
    def past(self) -> slice:
        """The history's columns."""
        return slice(self.observed_size, self.observed_size + self.past_size)

    @cached_property
    def images(self) -> tuple[Image, ...]:
        return find_images(self.observation_form, self.matrix_is_image)

    @cached_property
    def byte_columns(self) -> Array:
        """True for each entry of an observation that is stored as one byte."""
        mask = np.zeros(self.observation_size, bool)
        for image in self.images:
            mask[image.columns] = image.is_bytes
        return mask

    @property
    def layout(self) -> dict[str, int]:
        """The size of each part of a flat observation, in order."""
        parts = forms.leaves(self.observation_form)
        return {
            ".".join(map(str, path)): gym.spaces.flatdim(forms.make_space(f)) for path, f in parts
        }

    @cached_property
    def _entries(self) -> tuple[Array, Array, Array]:
        """The action's lowest and highest entries, and which of them are continuous."""
        low, high, is_continuous = np.array([*forms.entry_bounds(self.action_form)], float).T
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

    def flatten(self, observation: Any) -> Array:
        """One observation of the task. It is a fresh copy, since a task may reuse its array."""
        observation = with_conformed(self.images, observation)
        return np.array(gym.spaces.flatten(self.observation_space, observation), np.float32)

    def in_range(self, rows: Array) -> Array:
        """A copy of flat observations, with each image in its declared range."""
        conformed = rows.astype(np.float32)
        for image in self.images:
            conformed[..., image.columns] = image.in_range(rows[..., image.columns])
        return conformed

    def with_time(self, flat: Array, step: int) -> Array:
        if not self.timed:
            return flat
        return np.concatenate([flat, np.full_like(flat[..., :1], TIME_STEP * step)], -1)

    def unflatten(self, flat: Array) -> Any:
        """A predicted observation, in the task's own form."""
        flat = flat[: self.observed_size].copy()
        return forms.nearest(self.observation_space, flat) if self.has_shapes else flat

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
        return forms.assembled(self.action_form, self.to_entries(task_action))

    def from_env(self, given: Any, rows: int) -> Array:
        """So many actions, as `env.step` takes them or as rows of their entries, made flat."""
        low, _, is_continuous = self._entries
        try:
            if isinstance(given, Mapping | tuple) and self.action_form[0] in forms.BRANCHES:
                given = forms.side_by_side(self.action_form, given, rows)
            elif not isinstance(given, np.ndarray):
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
        is_nested = isinstance(action, Mapping | tuple) and self.action_form[0] in forms.BRANCHES
        return forms.side_by_side(self.action_form, action) if is_nested else np.ravel(action)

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
        names |= {"choices": "number of options by choice", "history": "history"}
        pairs = {text: (getattr(self, name), getattr(other, name)) for name, text in names.items()}
        if other.observed_size == self.observed_size + self.dropped:
            del pairs["observation size"]
        if self.has_shapes and other.has_shapes and len(self.layout) > 1 < len(other.layout):
            pairs["order of observations"] = list(self.layout), list(other.layout)
        found = [
            f"its {text} is {own}, not {new}" for text, (own, new) in pairs.items() if own != new
        ]
        return " and ".join(found[:2])

    def action_space(self) -> gym.Space[Any]:
        return forms.make_space(self.action_form)


def read_spaces(observations: gym.Space[Any], actions: gym.Space[Any], **seeing: Any) -> Spaces:
    """Refuses what cannot be trained on, by name. `seeing` are further fields of `Spaces`."""
    spaces = Spaces(forms.read_form(observations), forms.read_form(actions), **seeing)
    if problem := _problem_of_actions(spaces):
        raise InputError(f"The task's actions, {actions}, {problem}")
    if spaces.images and spaces.history > 1:
        raise InputError("task.history is for vectors. On images, the model has its own memory.")
    return spaces


def _problem_of_actions(spaces: Spaces) -> str | None:
    if any(kind in ("Text", "OneOf") for _, (kind, _) in forms.leaves(spaces.action_form)):
        return "must be Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of these."
    if not any(forms.entry_bounds(spaces.action_form)):
        return "are empty."
    low, high = np.array(spaces.low), np.array(spaces.high)
    if (size := np.maximum(-low, high)).max(initial=0) >= NO_BOUND:
        return "are unbounded, or as good as. Give them the bounds that a policy should keep to."
    if ((low < high) & (high - low < 1e-5 * size)).any():
        return "have bounds too close for float32 to tell apart. Wrap the task in RescaleAction."
    if sum(spaces.choices) > MAX_OPTIONS:
        return f"pass the limit of {MAX_OPTIONS:,} options. Make a wide range a float Box."
    return None
