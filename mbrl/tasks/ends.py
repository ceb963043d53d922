"""Where the episodes of given data end, in the layouts that programs write."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mbrl.tasks.spaces import Array

MIN_PERIOD, LARGEST_JUMPS = 10, 3


class Ends(NamedTuple):
    following: Array  # a terminal row whose next observation is lost repeats its own
    terminated: Array
    ended: Array
    known: Array  # false for a row that is no step of the task, or has no outcome


def ages(ended: Array) -> Array:
    """Each row's number within its episode."""
    rows = np.arange(len(ended))
    found: Array = rows - np.maximum.accumulate(rows * np.roll(ended, 1))
    return found


def find_ends(
    state: Array,
    following: Array | None,
    reward: Array,
    flags: Mapping[str, Array],
    limit: int | None,
    can_terminate: bool,
    is_ours: bool,
) -> Ends:
    never, is_last = np.zeros(len(state), bool), np.arange(len(state)) == len(state) - 1
    terminated, truncated, done, first = (
        flags.get(name, never) for name in ("terminated", "truncated", "done", "first")
    )
    has_last, next_row = following is not None, np.roll(state, -1, 0)
    following = next_row if following is None else following
    goes_on = (following == next_row).all(1)
    ended = terminated | truncated | done | np.roll(first, -1) | ~goes_on | is_last
    if "terminated" not in flags:  # one flag stands for both
        terminated = done & ~truncated & (ages(ended) + 1 != limit)
    if is_ours:
        return Ends(following, terminated, ended, ~never)

    terminated, spread = terminated & can_terminate, np.abs(following - state).mean(0)
    jump = np.linalg.norm((following - state) / np.where(spread > 0, spread, np.inf), axis=1)
    known, seams = ~never, np.flatnonzero(ended & goes_on & ~is_last)
    if len(seams) and not reward[seams + 1].any() and jump[seams + 1].mean() > jump[seams].mean():
        # Gymnasium's vector tasks spend the step after an end on the reset.
        known[seams + 1], ended[seams + 1], goes_on[seams] = False, True, False
    elif not (ended & ~terminated & ~is_last).any():  # no time limit is marked
        age = ages(ended) + 1
        period = np.gcd.reduce(age[np.argsort(jump * ~ended)[-LARGEST_JUMPS:]])
        for length in (limit, period * (period >= MIN_PERIOD)):
            ended |= age % length == 0 if length else never
    # Otherwise, what follows an end is the next episode's first observation.
    is_lost = ended & goes_on & ~is_last
    is_lost[-1] = not has_last or (terminated[-1] and is_lost[terminated].any())
    following = np.where(is_lost[:, None], state, following)
    return Ends(following, terminated, ended, known & (terminated | ~is_lost))
