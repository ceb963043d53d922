"""Where data came from, and whether it fits a task."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from mbrl.errors import InputError
from mbrl.tasks.spaces import Array, Spaces

ORIGIN = "origin"  # its name in a .npz, and in a Minari dataset's metadata
Origin = dict[str, Any]  # task, wrappers, action_repeat and layout, as far as they are known
_HARMLESS_WRAPPERS = {
    *("Autoreset", "ClipAction", "FlattenObservation", "Monitor"),
    *("RecordEpisodeStatistics", "RecordVideo"),
}


class Transitions(dict[str, Array]):
    """Arrays by name, which know their `origin`."""

    origin: Origin | None = None


def describe_origin(made: Mapping[str, Any], spaces: Spaces, action_repeat: int) -> Origin:
    origin = {"task": made.get("id"), "action_repeat": action_repeat}
    if "wrappers" in made:
        origin["wrappers"] = [name for name in made["wrappers"] if name not in _HARMLESS_WRAPPERS]
    origin["actions"] = repr(spaces.action_space())
    return origin | ({"layout": [*map(list, spaces.layout.items())]} if spaces.has_shapes else {})


def check_origin(theirs: Origin, ours: Origin) -> None:
    for key in ("task", "wrappers", "action_repeat"):
        if None not in (found := (theirs.get(key), ours.get(key))) and found[0] != found[1]:
            raise InputError(f"its {key} is {found[0]}, not {found[1]}.")


def in_order(observations: Array, theirs: Origin, spaces: Spaces) -> Array:
    """Flat observations with their parts in the task's order."""
    layout, wanted = dict(theirs.get("layout", ())), spaces.layout
    if min(len(layout), len(wanted)) < 2 or list(layout.items()) == list(wanted.items()):
        return observations
    if layout != wanted:
        raise InputError(f"its observations have the parts {layout}, not {wanted}.")
    parts = np.split(observations, list(accumulate(layout.values()))[:-1], 1)
    return np.hstack([parts[list(layout).index(key)] for key in wanted])
