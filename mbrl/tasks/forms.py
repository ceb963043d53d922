"""A Gymnasium space as plain data: a tree whose leaves are bounded arrays."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from mbrl.errors import InputError

# ("Dict", ((key, form), ...)), likewise "Tuple" and "OneOf" by index, ("Text", (lengths, letters)),
# or a leaf: (the space's class name, (shape, dtype, lowest entries, highest entries)).
Form = tuple[str, tuple[Any, ...]]
BRANCHES = ("Dict", "Tuple", "OneOf")


def read_form(space: gym.Space[Any]) -> Form:
    spaces = gym.spaces
    low: Any
    high: Any
    if isinstance(space, spaces.Dict):
        return "Dict", tuple((key, read_form(inner)) for key, inner in space.items())
    if isinstance(space, spaces.Tuple | spaces.OneOf):
        kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
        return kind, tuple(enumerate(map(read_form, space.spaces)))
    if isinstance(space, spaces.Text):
        return "Text", (space.min_length, space.max_length, "".join(space.character_list))
    if isinstance(space, spaces.Discrete):
        kind, low, high = "Discrete", space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low, high = "MultiDiscrete", space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "MultiBinary", np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box):
        kind, low, high = "Box", space.low, space.high
    else:
        raise InputError(f"The task has a space that is no fixed number of values: {space}.")
    low, high = (tuple(np.ravel(bound).tolist()) for bound in (low, high))
    return kind, (tuple(map(int, space.shape or ())), str(space.dtype), low, high)


def vector_form(size: int) -> Form:
    return read_form(gym.spaces.Box(-np.inf, np.inf, (size,)))


def make_space(form: Form, is_bounded: bool = True) -> gym.Space[Any]:
    """Unless `is_bounded`, its continuous entries are any float32."""
    kind, content = form
    if kind in BRANCHES:
        parts = [(key, make_space(inner, is_bounded)) for key, inner in content]
        if kind == "Dict":  # from pairs, which keeps their order
            return gym.spaces.Dict(parts)
        branch: gym.Space[Any] = getattr(gym.spaces, kind)([part for _, part in parts])
        return branch
    if kind == "Text":
        return gym.spaces.Text(content[1], min_length=content[0], charset=content[2])
    shape, dtype, *bounds = content
    low, high = (np.array(bound, dtype).reshape(shape) for bound in bounds)
    if kind == "Discrete":
        return gym.spaces.Discrete(int(high - low) + 1, start=int(low))
    if kind == "MultiDiscrete":
        return gym.spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    if kind == "MultiBinary":
        return gym.spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if "float" in dtype and not is_bounded:
        return gym.spaces.Box(-np.inf, np.inf, shape)
    return gym.spaces.Box(low, high, dtype=dtype)


def leaves(form: Form, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Form]]:
    """The parts that lie side by side once it is flat, by their keys."""
    if form[0] not in ("Dict", "Tuple"):
        yield path, form
        return
    for key, inner in form[1]:
        yield from leaves(inner, (*path, key))


def nearest(space: gym.Space[Any], flat: NDArray[Any]) -> Any:
    """The member of the space that is nearest to a flat prediction."""
    spaces = gym.spaces
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = list(space.values()) if isinstance(space, spaces.Dict) else list(space)
        pieces = np.split(flat, np.cumsum([*map(spaces.flatdim, inner)])[:-1])
        parts = tuple(map(nearest, inner, pieces))
        return dict(zip(space, parts, strict=True)) if isinstance(space, spaces.Dict) else parts
    if isinstance(space, spaces.OneOf):
        chosen = int(np.clip(flat[0].round(), 0, len(space.spaces) - 1))
        return np.int64(chosen), nearest(space[chosen], flat[1 : 1 + spaces.flatdim(space[chosen])])
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        options = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        scores = np.split(flat, options.cumsum()[:-1])
        flat = np.concatenate([np.arange(len(own)) == own.argmax() for own in scores])
    elif isinstance(box := spaces.flatten_space(space), spaces.Box) and box.low.dtype.kind != "f":
        flat = flat.round().clip(box.low, box.high).astype(box.dtype)
    return spaces.unflatten(space, flat)


def entry_bounds(form: Form) -> Iterator[tuple[float, float, bool]]:
    """Each action entry's lowest and highest value, and whether it is continuous."""
    kind, content = form
    if kind in BRANCHES:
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
        if kind in BRANCHES:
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
    if kind not in BRANCHES:
        return np.reshape(action, (*rows, -1))
    return np.concatenate([side_by_side(inner, action[key], *rows) for key, inner in content], -1)
