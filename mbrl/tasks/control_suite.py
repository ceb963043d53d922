"""The DeepMind Control suite, through Shimmy. Imports neither until a task needs them."""

import sys
import warnings
from typing import Any

import numpy as np

from mbrl.errors import import_extra

NAMESPACE = "dm_control/"
_ASSETS = ("mesh_", "tex_", "skin_", "bvh_", "oct_")  # large, and no task changes them


def register() -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="glfw")  # no display, which only drawing needs
        for module in ("dm_control", "shimmy"):
            import_extra(module, "dmc")


def suite_environment(env: Any) -> Any:
    """The suite's own environment behind Shimmy's, or None for any other task."""
    control, inner = sys.modules.get("dm_control.rl.control"), vars(env).get("_env")
    is_suite = control and type(inner) is control.Environment
    return inner if is_suite and type(env).__module__.startswith("shimmy.") else None


def never_terminates(env: Any) -> bool:
    """Nearly all the suite's tasks end only at their time limit."""
    inner = suite_environment(env)
    default = inner and sys.modules["dm_control.rl.control"].Task.get_termination
    return inner is not None and type(inner.task).get_termination is default


def model_arrays(model: Any) -> dict[str, Any]:
    """Views of all that a reset may change in a MuJoCo model, such as a target's place."""
    found = {name: getattr(model, name) for name in dir(model) if not name.startswith(_ASSETS)}
    return {
        name: array
        for name, array in found.items()
        if isinstance(array, np.ndarray) and array.size and not name.startswith("_")
    }
