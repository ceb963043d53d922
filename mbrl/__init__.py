"""Dyna-style model-based reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mbrl.errors import InputError, RunError
from mbrl.version import __version__

if TYPE_CHECKING:
    from mbrl import agents, analysis, config, control, data, dynamics, learners, nets, tasks
    from mbrl.runs.api import resume, train
    from mbrl.runs.model_errors import model_errors
    from mbrl.runs.results import evaluate, load_model, load_policy, load_transitions
    from mbrl.store.folder import Run

__all__ = [
    "InputError",
    "Run",
    "RunError",
    "__version__",
    "agents",
    "analysis",
    "config",
    "control",
    "data",
    "dynamics",
    "evaluate",
    "learners",
    "load_model",
    "load_policy",
    "load_transitions",
    "model_errors",
    "nets",
    "resume",
    "tasks",
    "train",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `mbrl --help` and the analysis never wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'mbrl' has no attribute {name!r}")
    if name in ("Run", "resume", "train"):
        return getattr(import_module("mbrl.runs.api"), name)
    if name == "evaluate" or name.startswith("load_"):
        return getattr(import_module("mbrl.runs.results"), name)
    if name == "model_errors":
        return import_module("mbrl.runs.model_errors").model_errors
    return import_module(f"mbrl.{name}")
