"""Observations as callers give them: one or many, flat or in the task's own form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from mbrl.errors import InputError
from mbrl.tasks.images import with_conformed
from mbrl.tasks.spaces import Array, Spaces


class Given(NamedTuple):
    rows: Array  # [rows, observed size]
    is_single: bool
    is_flat: bool


def read_observations(spaces: Spaces, given: Any) -> Given:
    size = spaces.observed_size
    try:
        found = _read(spaces, given)
        if found.rows.shape[1] in (size, size + spaces.dropped) and np.isfinite(found.rows).all():
            return found._replace(rows=found.rows[:, :size])
    except InputError as error:
        raise InputError(f"Cannot read these observations: {error}") from None
    except (ValueError, TypeError, LookupError, AssertionError):
        pass
    raise InputError(
        f"Expected finite observations [rows, {size}], or one, or the same as the task gives "
        f"them, not: {str(given)[:200]}"
    )


def _read(spaces: Spaces, given: Any) -> Given:
    space, sizes = spaces.observation_space, (spaces.observed_size + n for n in (0, spaces.dropped))
    is_nested = isinstance(given, Mapping) or (
        isinstance(given, tuple) and isinstance(space, gym.spaces.Tuple)
    )
    is_listed = isinstance(given, list) and given and isinstance(given[0], Mapping | tuple | str)
    dtype = object if isinstance(given, list | tuple) else None  # their parts may differ in size
    shape = () if is_nested else np.asarray(given, dtype).shape
    is_flat = 0 < len(shape) <= 2 and shape[-1] in sizes
    if spaces.images and not is_flat and not is_listed:
        given = with_conformed(spaces.images, given)
    if _shape_before(space, given) == () or (isinstance(given, Mapping) and not spaces.has_shapes):
        return Given(spaces.flatten(given)[None], True, False)
    if isinstance(given, list) and given and _shape_before(space, given[0]) == ():
        return Given(np.stack([*map(spaces.flatten, given)]), False, False)
    if is_flat:
        return Given(spaces.in_range(np.atleast_2d(given)), len(shape) == 1, True)
    [count] = _shape_before(space, given) or ()
    rows = [*map(spaces.flatten, iterate(batch_space(space, count), given))]
    return Given(np.stack(rows), False, False)


def _shape_before(space: gym.Space[Any], given: Any) -> tuple[int, ...] | None:
    """() for one member of the space, (rows,) for a batch, and None for anything else."""
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        is_dict = isinstance(space, Mapping)
        if not isinstance(given, Mapping if is_dict else tuple):
            return None
        key: Any = next(iter(space)) if is_dict else 0
        return _shape_before(space[key], given[key])
    if space.shape is None:  # a text, or one of several
        return () if isinstance(given, str | tuple) else None
    shape = np.shape(given)
    before = len(shape) - len(space.shape)
    return shape[:before] if before >= 0 and shape[before:] == space.shape else None


def written_like(spaces: Spaces, given: Given, rows: Array) -> Any:
    """Predicted rows, in the form in which those were given."""
    if given.is_flat or not spaces.has_shapes:
        rows = rows[:, : spaces.observed_size]
        return rows[0] if given.is_single else rows
    return spaces.unflatten(rows[0]) if given.is_single else batched(spaces, rows)


def batched(spaces: Spaces, rows: Array) -> Any:
    space = spaces.observation_space
    empty: Any = create_empty_array(space, len(rows))
    return concatenate(space, [*map(spaces.unflatten, rows)], empty)
