"""What a task is, by what was made rather than by its name, and whether it can be trusted."""

import functools
import hashlib
import logging
import re
from importlib.metadata import version
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from mbrl.config.references import import_object, is_object
from mbrl.data.seeds import seeded_globals
from mbrl.errors import InputError, RunError
from mbrl.process_state import cpu_name
from mbrl.tasks.fingerprint import is_close
from mbrl.tasks.history import with_history
from mbrl.tasks.snapshot import all_layers, layers
from mbrl.tasks.source import TaskSource, transition_function
from mbrl.tasks.task import Task, refuse_old_api

log = logging.getLogger("mbrl")
TRACE_STEPS = 20
_ALWAYS_THERE = (
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.TimeLimit,
)
_MISLEADING = {
    gym.wrappers.NormalizeReward: "eval/return is not the task's return, and drifts as it adapts",
    gym.wrappers.NormalizeObservation: "equal weights get different scores as it adapts",
}


def identify(source: TaskSource, task: Task, most_steps: int) -> dict[str, Any]:
    """For run.json. Unless it is plainly Gymnasium's or the suite's, it plays a seeded episode."""
    env, settings = task.env, source.settings
    spec, inner = env.unwrapped.spec, type(env.unwrapped)
    factory = import_object(settings.id) if is_object(settings.id) else None
    arguments = (spec.kwargs if spec else settings.args) | _partial_arguments(factory)
    wrappers = [type(each).__name__ for each in layers(env)[:-1] if type(each) not in _ALWAYS_THERE]
    is_plain = source.is_by_id and not wrappers
    is_known = is_plain and inner.__module__.startswith(("gymnasium.", "shimmy."))
    trace, episode = (None, None) if is_known else _repeatable_trace(task, most_steps)
    functions = {"reward": settings.reward, "termination": settings.termination}
    return {
        "id": spec.id if spec else inner.__qualname__,
        "args": {name: _stable_repr(value) for name, value in arguments.items()},
        "wrappers": wrappers[::-1],
        "time_limit": task.time_limit,
        "spaces": [task.spaces.observed_size, task.spaces.action_size, *task.spaces.high],
        "images": [image.shape for image in task.spaces.images],
        "trace": trace,
        "episode": episode and {"on": _arithmetic(), "digest": episode},
    } | {
        role: _answers(reference, role, task, source.device) if ":" in reference else None
        for role, reference in functions.items()
    }


def normalizer(task: Task) -> str | None:
    """What is wrong with the task, if a wrapper keeps adapting its scale."""
    for layer in all_layers(task.env):
        for kind, effect in _MISLEADING.items():
            if isinstance(layer, kind) and vars(layer).get("_update_running_mean", True):
                return f"Under {kind.__name__}, {effect}. Remove it: a run scales both itself."
    return None


def check_distinct(tasks: list[Task]) -> None:
    held = [id(layer) for task in tasks for layer in set(all_layers(task.env))]
    if len(set(held)) < len(held):
        raise InputError(
            "The factory returned the same environment twice, and a run needs two copies: "
            "evaluation would reset the training's episode. Make a new one on each call."
        )


def _partial_arguments(factory: Any) -> dict[str, Any]:
    if not isinstance(factory, functools.partial):
        return {}
    return {f"argument {n}": value for n, value in enumerate(factory.args, 1)} | factory.keywords


def _stable_repr(value: Any) -> str:
    """The same in every process, and for a tuple as for the list that a file made of it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_stable_repr, value))}]"
    text = repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
    return re.sub(r" at 0x\w+", "", text)[:200]


def _arithmetic() -> str:
    """Elsewhere rounding may differ, which a long episode would amplify."""
    return " ".join([cpu_name(), *map(version, ("numpy", "gymnasium", "mujoco", "torch"))])


def _repeatable_trace(task: Task, most_steps: int) -> tuple[list[float] | None, str | None]:
    try:
        (trace, digest), (again, same) = (
            _trace(task, task.time_limit or most_steps) for _ in range(2)
        )
    except RunError:
        refuse_old_api(task.env)
        raise
    if is_close(trace, again):
        return trace, digest if digest == same else None
    log.warning(
        "This task's reset(seed=...) does not repeat, so one seed will not give one result, "
        "evaluations have no fixed starts, and a resume is not exact. Draw from self.np_random."
    )
    return None, None


def _trace(task: Task, most_steps: int) -> tuple[list[float], str]:
    """Of a seeded episode under fixed actions: a few numbers of its start, and a digest of all."""
    spaces, random = task.spaces, np.random.default_rng(0)
    weights, digest = random.uniform(0.5, 1.5, spaces.plain_size), hashlib.sha256()
    weights = np.insert(weights, spaces.past.start, np.zeros(spaces.past_size))
    with seeded_globals(0, "trace"):
        trace: list[Any] = [task.reset(0) @ weights]
        steps, has_ended = 0, False
        while steps < TRACE_STEPS or not (has_ended or steps >= most_steps):
            action = spaces.from_shares(random.random(spaces.action_size))
            observation, reward, terminated, truncated = task.step(spaces.for_env(action), 1)
            found = [observation @ weights, reward]
            if terminated or truncated:
                found, has_ended = [*found, terminated, task.reset(0) @ weights], True
            digest.update(np.array(found).tobytes())
            steps += 1
            trace += found * (steps <= TRACE_STEPS)
    return [float(f"{value:.6g}") for value in trace], digest.hexdigest()[:16]


def _answers(reference: str, role: str, task: Task, device: torch.device | str) -> list[float]:
    """What a function gives for fixed rows of several sizes, summed in groups."""
    function = transition_function(reference, role, task.spaces, device)
    assert function is not None
    generator, sizes = torch.Generator().manual_seed(0), torch.logspace(-2, 2, 512)[:, None]
    plain = torch.randn(2, 512, task.spaces.plain_size, generator=generator) * sizes
    state, following = with_history(task.spaces, plain)
    action = torch.rand(512, task.spaces.action_size, generator=generator) * 2 - 1
    with torch.no_grad(), seeded_globals(0, "trace"):
        values = function(*(each.to(device) for each in (state, action, following)))
        values = values.double().nan_to_num(0, 0, 0)
    return [float(f"{value:.6g}") for value in values.view(16, -1).sum(1).tolist()]
