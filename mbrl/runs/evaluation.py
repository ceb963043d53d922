"""Evaluation: the deterministic policy, in its own environment, on fixed seeds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mbrl.agents.actors import blind_actor
from mbrl.agents.trained import TrainedPolicy
from mbrl.config import Config
from mbrl.config.files import to_settings
from mbrl.config.references import Given
from mbrl.config.resolve import given_objects, normalize, validate
from mbrl.data.seeds import derive_seed, seeded_globals
from mbrl.errors import InputError, RunError
from mbrl.tasks.spaces import Array
from mbrl.tasks.task import Task

_OF_AN_EVALUATION = (
    "task.id",
    "task.args.",
    "task.wrappers",
    "eval.episodes",
    "eval.max_steps",
    "seed",
)


SUCCESS_KEYS = ("success", "is_success", "solved", "Success", "task_success")


class Reports:
    """What a task says in `info` over one episode."""

    def __init__(self, config: Config) -> None:
        self.success_keys = (config.task.success,) if config.task.success else SUCCESS_KEYS
        self.successes: list[float] = []  # of each step that reports one
        self.sums = dict.fromkeys(config.eval.info, 0.0)
        self.keys: set[str] = set()

    def __call__(self, info: Mapping[str, Any]) -> None:
        self.keys.update(info)
        for key in [key for key in self.success_keys if info.get(key) is not None][:1]:
            self.successes.append(float(_numbers(info, key).mean()))
        for key in self.sums.keys() & info.keys():
            self.sums[key] += float(_numbers(info, key).sum())


def _numbers(info: Mapping[str, Any], key: str) -> Array:
    try:
        return np.asarray(info[key], float)
    except (TypeError, ValueError):
        raise RunError(f"The task's info[{key!r}] is {info[key]!r}, which is no number.") from None


class Episode(NamedTuple):
    total: float
    steps: int
    reports: Reports
    has_blown_up: bool


def check_info_keys(task: Task, config: Config) -> None:
    """Plays one episode, to refuse an entry of `info` that the task does not report."""
    if not (wanted := {config.task.success, *config.eval.info} - {""}):
        return
    middle = TrainedPolicy(task.spaces, lambda: blind_actor(task.spaces, None), config)
    [episode] = episodes(middle, task, config, 1)
    for key in sorted(wanted - episode.reports.keys):
        reported = ", ".join(sorted(map(str, episode.reports.keys))) or "nothing"
        raise InputError(f"A whole episode's info has no entry {key!r}. It has: {reported}.")


def settings_for(
    config: Config, factory: Any, settings: Mapping[str, Any] | None, seed: int | None
) -> Config:
    """A run's settings with another task or other episodes.

    Its arguments and wrappers go to the task that it was trained on, and to no other.
    """
    changes, kept = normalize(settings or {}), to_settings(config) | given_objects(config)
    changes |= {} if seed is None else {"seed": seed}
    if others := [key for key in changes if not key.startswith(_OF_AN_EVALUATION)]:
        raise InputError(
            f"An evaluation cannot change {others[0]}: only {', '.join(_OF_AN_EVALUATION)}."
        )
    if factory is not None and not callable(factory):
        raise InputError(f"task.id takes the class or function itself, not {factory!r}.")
    if factory is not None:
        changes["task.id"] = Given(factory)
    name = changes.get("task.id", config.task.id).rpartition(":")[2]
    if name != config.task.id.rpartition(":")[2]:
        kept = {k: v for k, v in kept.items() if not k.startswith(("task.args.", "task.wrappers"))}
    for argument in getattr(factory, "keywords", ()):  # of a functools.partial
        kept.pop(f"task.args.{argument}", None)
    return validate(kept | changes)


def episodes(
    policy: TrainedPolicy,
    task: Task,
    config: Config,
    count: int | None = None,
    on_step: Callable[[], None] | None = None,
) -> Iterator[Episode]:
    limit = task.time_limit or config.eval.max_steps
    policy.check_fits(task.spaces)
    for episode in range(count or config.eval.episodes):
        name, total = f"evaluation {episode}", 0.0
        task.on_info = reports = Reports(config)
        with seeded_globals(config.seed, name):
            task.reset(derive_seed(config.seed, name))
            policy.reset()
            while task.observation is not None and task.episode_steps < limit:
                [action] = policy.act(task.observation[None])
                total += task.step(task.spaces.for_env(action), limit - task.episode_steps)[1]
                if on_step is not None:
                    on_step()
        yield Episode(total, task.episode_steps, reports, task.has_blown_up)


def summary(played: Iterable[Episode]) -> dict[str, float]:
    returns, lengths, reports, blow_ups = zip(*played, strict=True)
    successes = [each.successes for each in reports]
    metrics = {"return": np.mean(returns), "return_std": np.std(returns)}
    metrics["episode_length"] = np.mean(lengths)
    if any(successes):
        metrics["success"] = np.mean([own[-1] if own else 0 for own in successes])
        metrics["success_once"] = np.mean([max(own, default=0) for own in successes])
    for key in reports[0].sums:
        metrics[f"info/{key}"] = np.mean([each.sums[key] for each in reports])
    if any(blow_ups):
        metrics["blow_ups"] = np.sum(blow_ups)
    return {f"eval/{name}": float(value) for name, value in metrics.items()}
