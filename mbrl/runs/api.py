"""The Python interface."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mbrl.config import Config
from mbrl.config.files import to_settings
from mbrl.config.resolve import normalize, validate
from mbrl.errors import InputError
from mbrl.runs.folder import Run
from mbrl.runs.setup import check_folder, configure, default_folder
from mbrl.tasks.registry import FROM_PYTHON

if TYPE_CHECKING:
    from mbrl.agents.trained import TrainedPolicy

__all__ = ["Run", "load_policy", "resume", "train"]

AnyPath = str | os.PathLike[str]
Function = Callable[..., Any]


def train(
    task: str | Function | None,
    method: str | None = None,
    steps: int | str | None = None,
    seed: int | None = None,
    out: AnyPath | None = None,
    *,
    config: AnyPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    reward: Function | None = None,
    termination: Function | None = None,
    quiet: bool = False,
) -> Run:
    """Trains on a Gymnasium id, or on what a factory returns. Repeating the call resumes.

    `settings` are keyed like the flags, such as `{"model.members": 7}`, and `config` is a TOML
    file. `reward` and `termination` map batches of (state, action, next state) tensors to [rows].
    """
    if not (task is None or isinstance(task, str) or callable(task)):
        raise InputError("Pass a task's id, or a function that makes it: a run needs two copies.")
    factory = task if callable(task) else None
    named = {"method": method, "steps": steps, "seed": seed, "device": device, "threads": threads}
    objects = {"task.id": factory, "task.reward": reward, "task.termination": termination}
    named |= {key: _reference(value) for key, value in objects.items()}
    if isinstance(task, str):
        named["task.id"] = task
    given = {key: value for key, value in named.items() if value is not None}
    resolved = configure(
        normalize(settings or {}) | given, None if config is None else Path(config)
    )
    run = Run(default_folder(resolved) if out is None else out)
    check_folder(run, resolved)
    return _finish(run, resolved, quiet, factory, reward, termination)


def resume(
    path: AnyPath,
    steps: int | str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    quiet: bool = False,
    task: Function | None = None,
    reward: Function | None = None,
    termination: Function | None = None,
) -> Run:
    """Continues a run, up to a new total of `steps` if given.

    Any factory or function that `train` was given as an object must be given again.
    """
    run = Run(path)
    old, named = run.config, {"steps": steps, "device": device, "threads": threads}
    changes = normalize({key: value for key, value in named.items() if value is not None})
    config = validate(to_settings(old) | changes)
    if config.steps < old.steps:
        raise InputError(f"{run.path} is a run of {old.steps:,} steps; --steps can only extend it.")
    return _finish(run, config, quiet, task, reward, termination)


def load_policy(path: AnyPath) -> "TrainedPolicy":
    """The policy of a run folder, or of a policy.pt. Loading it runs no code from the file."""
    from mbrl.runs.checkpoint import read_policy

    return read_policy(Path(path).expanduser())


def _finish(run: Run, config: Config, quiet: bool, *objects: Function | None) -> Run:
    if run.is_complete and run.settings["steps"] == config.steps:
        if not quiet:
            print(f"{run.path} is already complete.")
        return run
    from mbrl.runs.session import run_to_end
    from mbrl.tasks.task import TaskSource

    run_to_end(run, config, TaskSource(config.task, *objects), quiet)
    return run


def _reference(function: Function | str | None) -> str | None:
    if function is None or isinstance(function, str):
        return function
    named = getattr(function, "func", function)  # a functools.partial has no name of its own
    return FROM_PYTHON + getattr(named, "__name__", type(named).__name__)
