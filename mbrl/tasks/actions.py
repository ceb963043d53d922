"""Any action space as plain data: a tree whose leaves are bounded arrays."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mbrl.errors import InputError

# ("Dict", ((key, form), ...)), ("Tuple", ((index, form), ...)), or a leaf:
# (the space's class name, (shape, dtype, lowest entries, highest entries)).
Form = tuple[str, tuple[Any, ...]]
_BRANCHES = ("Dict", "Tuple")


def read_form(space: gym.Space[Any]) -> Form:
    """Refuses what cannot be trained on, by name."""
    spaces = gym.spaces
    low: Any
    high: Any
    if isinstance(space, spaces.Dict):
        return "Dict", tuple((key, read_form(inner)) for key, inner in space.items())
    if isinstance(space, spaces.Tuple):
        return "Tuple", tuple(enumerate(map(read_form, space)))
    if isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box):
        kind, low, high = "Box", space.low, space.high
    else:
        raise InputError(
            f"The task's action space has a {space}. Actions must be Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of these."
        )
    low, high = (tuple(np.ravel(bound).tolist()) for bound in (low, high))
    # The largest float is a common way to say infinity.
    if max(map(abs, low + high), default=0) >= 1e30:
        raise InputError(f"The task's actions are unbounded: {space}. Give them finite bounds.")
    return kind, (space.shape, str(space.dtype), low, high)


def make_space(form: Form) -> gym.Space[Any]:
    kind, content = form
    if kind == "Dict":  # from pairs, which keeps their order
        return gym.spaces.Dict([(key, make_space(inner)) for key, inner in content])
    if kind == "Tuple":
        return gym.spaces.Tuple(make_space(inner) for _, inner in content)
    shape, dtype, *bounds = content
    low, high = (np.array(bound, dtype).reshape(shape) for bound in bounds)
    if kind == "Discrete":
        return gym.spaces.Discrete(int(high - low) + 1, start=int(low))
    if kind == "MultiDiscrete":
        return gym.spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    if kind == "MultiBinary":
        return gym.spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    return gym.spaces.Box(low, high, dtype=dtype)


def entry_bounds(form: Form) -> Iterator[tuple[float, float, bool]]:
    """Each entry's lowest and highest value, and whether it is continuous, in the space's order."""
    kind, content = form
    if kind in _BRANCHES:
        for _, inner in content:
            yield from entry_bounds(inner)
    else:
        _, dtype, low, high = content
        yield from ((*bounds, "float" in dtype) for bounds in zip(low, high, strict=True))


def assembled(form: Form, entries: NDArray[Any]) -> Any:
    """An action as the task takes it, from its entries side by side. It may have rows."""
    used = 0

    def build(form: Form) -> Any:
        nonlocal used
        kind, content = form
        if kind in _BRANCHES:
            parts = {key: build(inner) for key, inner in content}
            return parts if kind == "Dict" else tuple(parts.values())
        shape, dtype, *_ = content
        own = entries[..., used : (used := used + math.prod(shape))]
        is_number = kind == "Discrete" and entries.ndim == 1
        return int(own[0]) if is_number else own.astype(dtype).reshape(own.shape[:-1] + shape)

    return build(form)


def side_by_side(form: Form, action: Any, *rows: int) -> NDArray[Any]:
    """The entries of an action as the task takes it, or of so many."""
    kind, content = form
    if kind not in _BRANCHES:
        return np.reshape(action, (*rows, -1))
    return np.concatenate([side_by_side(inner, action[key], *rows) for key, inner in content], -1)
