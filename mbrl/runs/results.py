"""Getting things out of a run folder, from Python."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from mbrl.agents.trained import TrainedPolicy, import_policy
from mbrl.dynamics.trained import TrainedModel
from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.runs import evaluation
from mbrl.runs.folder import Run
from mbrl.runs.saved import SavedRun, read_policy_file
from mbrl.tasks.spaces import Array
from mbrl.tasks.transitions import to_arrays

AnyPath = str | os.PathLike[str]
Function = Callable[..., Any]


@process_settings()
def load_policy(path: AnyPath, *, policy: type | None = None) -> TrainedPolicy:
    """The policy of a run folder, or of a policy.pt. Loading it runs no code from the file.

    A policy class of your own must be given again.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        return SavedRun(Run(path), {"agent.policy": policy}, imports=False).trained_policy()
    saved = read_policy_file(path)
    repeat = saved["settings"].get("task", {}).get("action_repeat", 1)
    return TrainedPolicy(import_policy(saved, policy), repeat)


@process_settings()
def load_model(
    path: AnyPath,
    model: type | None = None,
    *,
    reward: Function | None = None,
    termination: Function | None = None,
) -> TrainedModel:
    """A run's model, with `predict` and `as_env`. Any code of your own must be given again."""
    objects = {"model.kind": model, "task.reward": reward, "task.termination": termination}
    return SavedRun(Run(path), objects, imports=False).trained_model()


@process_settings()
def load_transitions(path: AnyPath) -> dict[str, Array]:
    """A run's real rows, oldest first and with each episode's together.

    The arrays are observation, action (as the task takes it), reward, next_observation,
    terminated, truncated and episode. An episode that was still going on has no end marked.
    """
    saved = SavedRun(Run(path), imports=False)
    return to_arrays(*saved.real_buffer.by_episode(), saved.spaces)


@process_settings()
def evaluate(
    path: AnyPath,
    episodes: int | None = None,
    *,
    task: Function | None = None,
    policy: type | None = None,
) -> list[float]:
    """Each episode's return, on the run's own evaluation seeds. By default `eval.episodes`."""
    if episodes is not None and (not isinstance(episodes, int) or episodes < 1):
        raise InputError(f"episodes must be a whole number above 0, not {episodes!r}.")
    saved = SavedRun(Run(path), {"task.id": task, "agent.policy": policy})
    trained = saved.trained_policy()
    with closing(saved.task()) as made:
        return [total for total, _ in evaluation.episodes(trained, made, saved.config, episodes)]
