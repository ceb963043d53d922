"""A Gymnasium environment behind a flat, checked interface."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
import torch

from mbrl.config.settings import TaskSettings
from mbrl.config.values import import_object
from mbrl.data.state import pack, unpack
from mbrl.errors import InputError, RunError, describe
from mbrl.tasks.registry import FROM_PYTHON, Factory, named_factory, proper_id
from mbrl.tasks.snapshot import restore, snapshot
from mbrl.tasks.spaces import Array, Spaces, read_spaces
from mbrl.tasks.termination import TransitionFunction, built_in_termination

log = logging.getLogger("mbrl")


class Task:
    """One environment, whose `step` is one decision. Any fault in it becomes a `RunError`."""

    def __init__(
        self, env: gym.Env[Any, Any], seed: int, timed: bool = False, repeat: int = 1
    ) -> None:
        self.env, self.seed, self.repeat = env, seed, repeat
        self.spaces = read_spaces(env, timed)
        self.observation: Array | None = None  # None between episodes
        self.decisions = self.episode_steps = 0  # in this episode; steps are the task's own
        self.resets = 0

    def reset(self, seed: int | None = None) -> Array:
        if seed is None and self.resets == 0:
            seed = self.seed
        try:
            observation, _ = self.env.reset(seed=seed)
            flat = self.spaces.flatten(observation, 0)
        except Exception as error:
            advice = " Without a display, set MUJOCO_GL=osmesa." * ("OpenGL" in str(error))
            raise RunError(f"The task's reset raised {describe(error)}{advice}") from error
        self.resets, self.decisions, self.episode_steps = self.resets + 1, 0, 0
        self.observation = self._checked(flat)
        return flat

    def step(self, action: Any, most: float = math.inf) -> tuple[Array, float, bool, bool]:
        """Repeats the action, for at most so many steps or until the episode ends."""
        self.decisions += 1
        reward = 0.0
        try:
            for _ in range(int(min(self.repeat, most))):
                self.episode_steps += 1
                observation, earned, terminated, truncated, _ = self.env.step(action)
                reward += earned.item() if isinstance(earned, np.ndarray) else float(earned)
                terminated, truncated = bool(terminated), bool(truncated)
                if terminated or truncated:
                    break
            flat = self.spaces.flatten(observation, self.decisions)
        except Exception as error:
            raise RunError(f"The task's step raised {describe(error)}") from error
        if not math.isfinite(reward):
            raise RunError(f"The task returned a non-finite reward ({reward}).")
        self._checked(flat)
        self.observation = None if terminated or truncated else flat
        return flat, reward, terminated, truncated

    def _checked(self, observation: Array) -> Array:
        if len(observation) != self.spaces.observation_size:
            raise RunError(
                f"The task returned an observation of {len(observation) - self.spaces.timed} "
                f"numbers, but its observation space is {self.env.observation_space}."
            )
        if not np.isfinite(observation).all():
            entries = np.flatnonzero(~np.isfinite(observation)).tolist()
            raise RunError(f"The task returned a non-finite observation (NaN or inf at {entries}).")
        return observation

    def state_dict(self) -> dict[str, Any]:
        progress = pack((self.observation, self.episode_steps, self.resets))
        return {"progress": progress, "decisions": self.decisions, "env": snapshot(self.env)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        observation, episode_steps, resets = unpack(state["progress"])
        if resets == 0:
            return
        self.reset(self.seed + resets)
        self.resets = resets
        if state["env"] is None:
            self.observation = None
            log.warning(
                "This task cannot be snapshotted, so it resumes at a fresh episode. "
                "Give it state_dict and load_state_dict for an exact resume."
            )
        else:
            restore(self.env, state["env"])
            self.observation, self.episode_steps = observation, episode_steps
            self.decisions = state.get("decisions", episode_steps)


@dataclass(frozen=True)
class TaskSource:
    """Makes a task's instances, from its settings and any objects passed from Python."""

    settings: TaskSettings
    factory: Factory | None = None
    reward: TransitionFunction | None = None
    termination: TransitionFunction | None = None

    def make(self, seed: int, **extra: Any) -> Task:
        # Without a handler, MuJoCo writes MUJOCO_LOG.TXT into the working directory.
        mujoco.set_mju_user_warning(_log_mujoco_warning)
        name, args = self.settings.id, self.settings.args | extra
        factory = self.factory
        if factory is None:
            _refuse_python_only(name)
            name = proper_id(name)
            factory = named_factory(name)
        wrappers = [import_object(wrapper) for wrapper in self.settings.wrappers]
        try:
            env = factory(**args) if factory else gym.make(name, **args)
            for wrap in wrappers:
                env = wrap(env)
        except Exception as error:
            raise InputError(f"Could not make the task {name}: {describe(error)}") from error
        if not isinstance(env, gym.Env):
            maker = "wrapper" if wrappers else "factory"
            raise InputError(f"The {maker} returned {type(env).__name__}, not a gymnasium.Env.")
        return Task(env, seed, self.settings.time_feature, self.settings.action_repeat)

    def reward_function(self, task: Task) -> TransitionFunction | None:
        return transition_function(self.reward or self.settings.reward, "reward", task.spaces)

    def termination_function(self, task: Task) -> TransitionFunction | None:
        """The user's function, else a built-in rule that holds, else None: it must be learned."""
        given = self.termination or self.settings.termination
        if given == "learned":
            return None
        if not given:  # a factory or a wrapper may have changed anything
            is_changed = self.factory or self.settings.wrappers or named_factory(self.settings.id)
            return None if is_changed else built_in_termination(task.env)
        return transition_function(given, "termination", task.spaces)


def transition_function(
    given: TransitionFunction | str, role: str, spaces: Spaces, columns: tuple[int, ...] = ()
) -> TransitionFunction | None:
    """A user's function, tried once so that a mistake in it shows before any work."""
    if not given:
        return None
    if isinstance(given, str):
        _refuse_python_only(given)
    function: TransitionFunction = import_object(given) if isinstance(given, str) else given
    state = torch.ones(3, spaces.observation_size, requires_grad=True)
    expected = f"The {role} function must map torch tensors [rows, size] to a tensor "
    expected += str(["rows", *columns]).replace("'", "")
    try:
        result = function(state, torch.zeros(3, spaces.action_size), state)
    except Exception as error:
        raise InputError(f"{expected}, but it raised {describe(error)}") from error
    if not isinstance(result, torch.Tensor) or result.shape != (3, *columns):
        raise InputError(f"{expected}, but for 3 rows it gave {result!r}.")
    return function


def _refuse_python_only(name: str) -> None:
    if name.startswith(FROM_PYTHON):
        raise InputError(
            f"{name.removeprefix(FROM_PYTHON)} was passed to mbrl.train as an object, so it "
            "cannot be found by name. Call mbrl.train with it again, or use mbrl.load_policy."
        )


def _log_mujoco_warning(message: str) -> None:
    level = logging.DEBUG if "deprecated" in message else logging.WARNING
    log.log(level, "MuJoCo: %s", message)
