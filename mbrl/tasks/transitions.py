"""Transitions as named arrays in the task's own units, the form in which data comes and goes."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from mbrl.data import Batch
from mbrl.errors import InputError
from mbrl.tasks.spaces import TIME_STEP, Array, Spaces

_NAMES = {  # the first four are needed
    "observation": ("observations", "obs"),
    "action": ("actions",),
    "reward": ("rewards",),
    "terminated": ("terminals", "terminations"),
    "truncated": ("timeouts", "truncations"),
    "next_observation": ("next_observations", "next_obs"),
    "episode": ("episodes",),
}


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
    """Ours for an array's name, which may be a plural or D4RL's, in any letter case."""
    plain = name.strip().lower()
    return next((ours for ours, others in _NAMES.items() if plain in (ours, *others)), None)


def from_arrays(named: Mapping[str, Array], spaces: Spaces) -> Batch:
    """Checked rows, which are no samples of a policy. `action` is in [−1, 1], with no memory."""
    arrays = _checked({proper_name(name) or name: array for name, array in named.items()})
    rows = len(arrays["reward"])
    state = _observations(arrays, "observation", spaces)
    terminated, ended = (_flags(arrays, name) for name in ("terminated", "truncated"))
    ended |= terminated
    ended[-1] = True
    if "episode" in arrays:
        ended[:-1] |= np.diff(arrays["episode"].ravel()) != 0
    if "next_observation" in arrays:
        following, known = _observations(arrays, "next_observation", spaces), np.ones(rows, bool)
        ended[:-1] |= (following[:-1] != state[1:]).any(1)
    else:  # as in D4RL: the next row's observation, so that an episode's last row is of no use
        following, known = np.roll(state, -1, 0), ~ended
        if terminated.any() and not spaces.known_termination:
            raise InputError("without next_observation, its terminations cannot be learned.")
    if spaces.timed:
        first = np.maximum.accumulate(np.arange(rows) * np.roll(ended, 1))
        clock = TIME_STEP * (np.arange(rows) - first)[:, None]
        state, following = np.hstack([state, clock]), np.hstack([following, clock + TIME_STEP])

    task_action = spaces.from_env(arrays["action"], rows)
    action, reward = _within_bounds(task_action, spaces), arrays["reward"].ravel()
    numbers = (state, action, task_action, 0 * reward, reward, following)
    flags = (terminated, (ended | ~np.roll(known, -1)) & ~terminated, np.zeros(rows, bool))
    columns = [torch.tensor(column[known], dtype=torch.float32) for column in numbers]
    columns += [torch.from_numpy(column[known]) for column in flags]
    if not known.any():
        raise InputError("it has no rows with a next observation.")
    return Batch(*columns, columns[0][:, :0])  # type: ignore[call-arg]


def _checked(arrays: dict[str, Array]) -> dict[str, Array]:
    if missing := [name for name in list(_NAMES)[:4] if name not in arrays]:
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
    flat = arrays[name].reshape(len(arrays[name]), -1)
    if flat.shape[1] != spaces.observed_size:
        raise InputError(
            f"{name} has size {flat.shape[1]}, and the task's has {spaces.observed_size}."
        )
    return flat


def _flags(arrays: dict[str, Array], name: str) -> Array:
    flags = arrays.get(name, np.zeros(len(arrays["reward"]))).ravel()
    if not np.isin(flags, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0.")
    return flags.astype(bool)


def _within_bounds(task_action: Array, spaces: Spaces) -> Array:
    low, high, action = np.array(spaces.low), np.array(spaces.high), task_action.astype(float)
    continuous = action[:, : len(low)]
    continuous[:] = (2 * continuous - low - high) / np.maximum(high - low, 1e-30)
    if (outside := (np.abs(action) > 1 + 1e-4).any(1)).any():
        row = outside.argmax()
        raise InputError(
            f"the action {task_action[row]} in row {row} is out of bounds: {spaces.action_space()}."
        )
    return action.clip(-1, 1)
