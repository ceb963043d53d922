"""Comparing what run.json records of two tasks. Imports no torch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

OF_TASK = ("id", "args", "wrappers", "time_limit", "spaces", "trace", "episode")
OF_FUNCTIONS = ("reward", "termination")
_MEASURED = {
    "trace": "it gives other observations or rewards for the same seed and actions",
    "reward": "the reward function gives other values",
    "termination": "the termination function gives other values",
}


def is_close(first: Sequence[float], second: Sequence[float]) -> bool:
    """Within what another processor's rounding can add over a few steps."""
    pairs = zip(first, second, strict=False)
    floor = 1e-6 * max(map(abs, first), default=0)
    is_same = all(math.isclose(*pair, rel_tol=1e-4, abs_tol=floor) for pair in pairs)
    return is_same and len(first) == len(second)


def mismatch(
    old: Mapping[str, Any], new: Mapping[str, Any], keys: Iterable[str] = OF_TASK + OF_FUNCTIONS
) -> str:
    """The first way in which they differ, or "". What only one measured is no difference."""
    for key in keys:
        then, now = old.get(key), new.get(key)
        if key == "code":
            if edited(then, now):
                return "its code differs"
        elif key == "episode":
            if then and now and then["on"] == now["on"] and then != now:
                return _MEASURED["trace"]
        elif key not in _MEASURED and then != now:
            return f"its {key} is {then} there, not {now}"
        if key in _MEASURED and then and now and not is_close(then, now):
            return _MEASURED[key]
    return ""


def edited(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> list[str]:
    """The names of the user's code that differs. Two versions of Python cannot be compared."""
    if not old or not new or old["python"] != new["python"]:
        return []
    then, now = old["digests"], new["digests"]
    return [name for name in then if name in now and then[name] != now[name]]
