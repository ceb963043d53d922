"""Getting things out of a run folder, from Python."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from mbrl.agents.trained import TrainedPolicy
from mbrl.dynamics.trained import TrainedModel
from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.runs import evaluation
from mbrl.runs.setup import by_key
from mbrl.store.folder import Run
from mbrl.store.saved import SavedRun, imports_for
from mbrl.tasks.source import TaskSource
from mbrl.tasks.spaces import Array

AnyPath = str | os.PathLike[str]
Function = Callable[..., Any]


@process_settings()
def load_policy(path: AnyPath, *, best: bool = False, **own: Function | None) -> TrainedPolicy:
    """The policy or planner of a run folder, or of a policy.pt. No code from the file is run.

    It is the final one or, with `best`, that of the best evaluation.
    Give a class of your own again as `policy=`; for a planner also `model=`, `learner=`,
    `reward=` and `termination=`.
    """
    saved = SavedRun(Path(path).expanduser(), by_key(**own), best=best)
    return saved.trained_policy()


@process_settings()
def load_model(
    path: AnyPath,
    model: type | None = None,
    *,
    reward: Function | None = None,
    termination: Function | None = None,
) -> TrainedModel:
    """A run's model, with `predict` and `as_env`. Any code of your own must be given again."""
    objects = by_key(model=model, reward=reward, termination=termination)
    return SavedRun(Run(path), objects).trained_model()


@process_settings()
def load_transitions(path: AnyPath) -> dict[str, Array]:
    """A run's real rows, oldest first and with each episode's together.

    The arrays are observation, action (as the task takes it), reward, next_observation,
    terminated, truncated and episode. An episode that was still going on has no end marked.
    """
    return SavedRun(Run(path)).transitions()


@process_settings()
def evaluate(
    path: AnyPath,
    episodes: int | None = None,
    *,
    plan: bool = False,
    best: bool = False,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
    **own: Function | None,
) -> list[float]:
    """Each episode's return, on the run's own evaluation seeds. By default `eval.episodes`.

    Another `seed` gives other episodes, and `settings` such as {"task.args.g": 14} another task.
    With `plan`, a short plan in the run's model improves each action. What `train` was given as
    an object is given again, such as `task=` for a factory. With `trust`, code that the folder
    names is imported even if you have never trained with it.
    """
    if episodes is not None and (not isinstance(episodes, int) or episodes < 1):
        raise InputError(f"episodes must be a whole number above 0, not {episodes!r}.")
    saved = SavedRun(Run(path), by_key(**own | {"task": None}), imports_for(trust), best)
    config = evaluation.settings_for(saved.config, own.get("task"), settings, seed)
    trained = saved.trained_policy(plan)
    with closing(TaskSource(config.task).make(config.seed)) as made:
        return [each.total for each in evaluation.episodes(trained, made, config, episodes)]
