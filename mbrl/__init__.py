"""Dyna-style model-based reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mbrl.errors import InputError, RunError

if TYPE_CHECKING:
    from mbrl import analysis
    from mbrl.runs.api import load_policy, resume, train
    from mbrl.runs.folder import Run

__all__ = ["InputError", "Run", "RunError", "analysis", "load_policy", "resume", "train"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `mbrl --help` and the analysis never wait for torch."""
    if name == "analysis":
        return import_module("mbrl.analysis")
    if name in __all__:
        return getattr(import_module("mbrl.runs.api"), name)
    raise AttributeError(f"module 'mbrl' has no attribute {name!r}")
