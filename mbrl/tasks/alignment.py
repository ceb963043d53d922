"""Data whose episodes have one row for each observation, and so one more than they have steps.

A step's action and reward then lie in the row that it starts from or in the row that it leads to,
and the row that is left over holds zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from mbrl.errors import InputError
from mbrl.tasks.spaces import Array

UNLIKELY = 0.01  # that real actions or rewards are all zero just in the rows that are left over


class Layout(NamedTuple):
    """For each column, 1 if it lies in the row that the step leads to."""

    action: int
    reward: int


LAYOUTS = {"rlds": Layout(0, 0), "dreamer-v3": Layout(0, 1), "dreamer-v2": Layout(1, 1)}


def aligned(
    arrays: dict[str, Array], flags: dict[str, Array], layout: str, is_marked: bool
) -> dict[str, Array]:
    """One row for each step. `is_marked` says that the data has these layouts' `is_first`."""
    ends = [np.append(flag[1:], False) if name == "first" else flag for name, flag in flags.items()]
    ended = np.any(ends, 0)
    is_last = ended | (np.arange(len(ended)) == len(ended) - 1)
    if layout == "auto":
        layout = _recognised(arrays, np.roll(is_last, 1), ended, is_marked)
    if layout == "transitions":
        return arrays
    rows, shifts = np.flatnonzero(~is_last), LAYOUTS[layout]._asdict() | {"observation": 0}
    steps = {name: arrays[name][rows + shifts.get(name, 1)] for name in arrays if name != "first"}
    steps["next_observation"] = arrays["observation"][rows + 1]
    return steps | {"first": np.roll(is_last, 1)[rows]}


def _recognised(arrays: dict[str, Array], is_first: Array, is_last: Array, is_marked: bool) -> str:
    is_zero: dict[str, Any] = {
        name: ~arrays[name].reshape(len(is_first), -1).any(1) for name in Layout._fields
    }
    spare = (is_last, is_first)  # the rows that are left over, by a column's shift

    def is_blank(name: str, shift: int) -> bool:
        return bool(is_zero[name][spare[shift]].all())

    def is_striking(name: str, shift: int) -> bool:
        others = is_zero[name][~spare[shift]]
        chance = others.mean() ** spare[shift].sum() if len(others) else 1
        return is_blank(name, shift) and (chance < UNLIKELY or (is_marked and not others.all()))

    if not any(is_striking(*place) for place in (("action", 0), ("action", 1), ("reward", 1))):
        return "transitions"
    fitting = [
        name
        for name, layout in LAYOUTS.items()
        if is_blank("action", layout.action) and is_blank("reward", layout.reward)
    ]
    if is_marked and len(fitting) == 1:
        return fitting[0]
    raise InputError(
        "its episodes' first or last rows hold zeros, so its rewards or actions may be shifted by "
        "one row. Give --data_layout: transitions or rlds if a row's action and reward follow its "
        "observation (rlds ends each episode with a row for the last observation), dreamer-v3 if "
        "the reward arrived with the observation, or dreamer-v2 if the action did too."
    )
