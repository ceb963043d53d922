"""Transitions as named arrays in the task's own units, the form in which data comes and goes."""

import re
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from mbrl.data import Batch
from mbrl.errors import InputError
from mbrl.tasks.alignment import LAYOUTS, aligned
from mbrl.tasks.ends import ages, find_ends
from mbrl.tasks.history import along_episodes
from mbrl.tasks.spaces import TIME_STEP, Array, Spaces

_NAMES = {  # each also in the plural
    "observation": ("obs", "state"),
    "action": ("act",),
    "reward": ("rew",),
    "terminated": ("terminal", "termination", "is_terminal"),
    "truncated": ("timeout", "truncation"),
    "done": ("is_last", "ended"),  # by either
    "first": ("is_first", "episode_start"),
    "next_observation": ("next_obs", "next_state", "obs_next", "obs2"),
    "episode": ("episode_id", "episode_index"),
}
_PROPER = {
    f"{name}{plural}".replace("_", ""): ours
    for ours, others in _NAMES.items()
    for name in (ours, *others)
    for plural in ("", "s")
}
MOST_CLIPPED = 0.75  # of the actions; any more, and they are in other units


def to_arrays(rows: Batch, episode: Tensor, spaces: Spaces) -> dict[str, Array]:
    action, (kind, content) = spaces.to_entries(rows.task_action.numpy()), spaces.action_form
    if kind not in ("Dict", "Tuple"):  # their entries need not share a type
        action = (action[:, 0] if kind == "Discrete" else action).astype(content[1])
    return {
        "observation": rows.observation[:, : spaces.observed_size].contiguous().numpy(),
        "action": action,
        "reward": rows.reward.numpy(),
        "next_observation": rows.next_observation[:, : spaces.observed_size].contiguous().numpy(),
        "terminated": rows.terminated.numpy(),
        "truncated": rows.truncated.numpy(),
        "episode": episode.numpy(),
    }


def proper_name(name: str) -> str | None:
    """Ours for an array's name, in any letter case and with any separators."""
    return _PROPER.get(re.sub(r"[\W_]", "", name.lower()))


def from_arrays(
    named: Mapping[str, Array],
    spaces: Spaces,
    limit: int | None,
    can_terminate: bool,
    is_ours: bool,
    layout: str = "auto",
) -> Batch:
    """Checked rows, which are no samples of a policy. `action` is in [−1, 1], with no memory.

    `limit` is the task's time limit in decisions. Our own exports need no inference of their ends.
    """
    arrays = _checked(named)
    if "next_observation" not in arrays:
        is_marked = any(name.lower().endswith("first") for name in named)
        arrays = aligned(arrays, _all_flags(arrays), layout, is_marked)
    elif layout in LAYOUTS:
        raise InputError(f"it has next observations, which the layout {layout} has not.")
    if not (rows := len(arrays["reward"])):
        raise InputError("it has no rows with a next observation.")
    reward, flags = arrays["reward"].ravel(), _all_flags(arrays)
    state, following = _observations(arrays, "observation", spaces), None
    if "next_observation" in arrays:
        following = _observations(arrays, "next_observation", spaces)
    following, terminated, ended, known = find_ends(
        state, following, reward, flags, limit, can_terminate, is_ours
    )
    is_lost = (terminated & (following == state).all(1) & (not is_ours))[:, None]
    if spaces.timed:
        clock = TIME_STEP * ages(ended)[:, None]
        state = np.hstack([state, clock])
        following = np.hstack([following, clock + TIME_STEP * ~is_lost])

    action, task_action = _clipped(spaces.from_env(arrays["action"], rows), spaces)
    if spaces.history > 1:
        steps = (state, task_action, following, np.roll(ended, 1))
        state, full = (x.numpy() for x in along_episodes(spaces, *map(torch.tensor, steps)))
        following = np.where(is_lost, state, full)
    numbers = (state, action, task_action, 0 * reward, reward, following)
    ends = (terminated, (ended | ~np.roll(known, -1)) & ~terminated, np.zeros(rows, bool))
    columns = [torch.tensor(column[known], dtype=torch.float32) for column in numbers]
    columns += [torch.from_numpy(column[known]) for column in ends]
    if not known.any():
        raise InputError("it has no rows with a next observation.")
    return Batch(*columns, columns[0][:, :0])  # type: ignore[call-arg]


def _checked(named: Mapping[str, Array]) -> dict[str, Array]:
    arrays = {proper_name(name) or name: np.asarray(array) for name, array in named.items()}
    if len(arrays) < len(named):
        raise InputError(f"two of its arrays have one meaning: {', '.join(named)}.")
    needed = ("observation", "action", "reward", "done" if "done" in arrays else "terminated")
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(f"it has no array named {' or '.join(missing)}.")
    rows = len(np.atleast_1d(arrays["observation"]))
    if rows == 0:
        raise InputError("it has no rows.")
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {array.dtype}, not numbers.")
        is_vector = name in ("observation", "action", "next_observation")
        if array.shape[:1] != (rows,) or not (is_vector or array.size == rows):
            raise InputError(f"{name} has shape {list(array.shape)}, for {rows:,} observations.")
        if not (sound := np.abs(array.reshape(rows, -1)) <= np.finfo(np.float32).max).all():
            raise InputError(f"{name} is NaN or infinite in row {sound.all(1).argmin()}.")
    return arrays


def _observations(arrays: dict[str, Array], name: str, spaces: Spaces) -> Array:
    given = arrays[name]
    if given.ndim > 2 and spaces.images and not spaces.images[0].path:
        given = spaces.images[0].conformed(given)
    flat = given.reshape(len(arrays[name]), -1)
    if flat.shape[1] not in (spaces.observed_size, spaces.observed_size + spaces.dropped):
        raise InputError(
            f"{name} has size {flat.shape[1]}, and the task's has {spaces.observed_size}."
        )
    return spaces.in_range(flat[:, : spaces.observed_size])


def _all_flags(arrays: dict[str, Array]) -> dict[str, Array]:
    names = ("terminated", "truncated", "done", "first")
    flags = {name: _flags(arrays, name) for name in names if name in arrays}
    if "episode" in arrays:
        flags["first"] = np.diff(arrays["episode"].ravel(), prepend=arrays["episode"].flat[0]) != 0
    return flags


def _flags(arrays: dict[str, Array], name: str) -> Array:
    flags = arrays[name].ravel()
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return flags.astype(bool)


def _clipped(given: Array, spaces: Spaces) -> tuple[Array, Array]:
    """As the task applied them: from −1 to 1, and in its units."""
    low, high = np.array(spaces.low), np.array(spaces.high)
    continuous, chosen = np.split(given, [len(low)], 1)
    inside = continuous.clip(low, high)
    if (
        len(low)
        and (np.abs(inside - continuous) > 1e-4 * (high - low) + 1e-6 * np.abs(high)).mean()
        > MOST_CLIPPED
    ):
        raise InputError(
            f"most of its actions are out of bounds: {spaces.action_space()}. If they are in the "
            "task's units, and the task clipped them, clip them too."
        )
    scaled = (2 * inside - low - high) / np.where(high > low, high - low, np.inf)
    return np.hstack([scaled, chosen]), np.hstack([inside, chosen])
