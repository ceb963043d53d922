"""A Gymnasium environment behind a flat, checked interface."""

import inspect
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from mbrl.config.settings import TaskSettings
from mbrl.data.packing import pack, unpack
from mbrl.errors import InputError, RunError, describe
from mbrl.tasks.camera import INSTALL, Camera
from mbrl.tasks.control_suite import suite_environment
from mbrl.tasks.history import as_seen
from mbrl.tasks.snapshot import layers, restore, snapshot
from mbrl.tasks.spaces import Array, read_spaces

log = logging.getLogger("mbrl")
MAX_FAILED_STARTS = 10  # in a row
_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{q}")) for q in ("QPOS", "QVEL", "QACC")]


class Task:
    """One environment, whose `step` is one decision. Any fault in it becomes a `RunError`."""

    def __init__(self, env: gym.Env[Any, Any], seed: int, settings: TaskSettings) -> None:
        self.env, self.seed, self.repeat = env, seed, settings.action_repeat
        self._reset_env(seed)  # some tasks settle their spaces only now
        self.action_space = env.action_space
        self.camera = Camera(env, settings.pixels) if settings.pixels else None
        self.spaces = read_spaces(
            self.camera.space if self.camera else env.observation_space,
            env.action_space,
            timed=settings.time_feature,
            history=settings.history,
            matrix_is_image=settings.matrix_as == "image",
        )
        self.observation: Array | None = None  # None between episodes
        self.decisions = self.episode_steps = 0  # in this episode; steps are the task's own
        self.resets = self.steps = 0  # `steps` starts anew in each process
        self.on_info: Callable[[Mapping[str, Any]], None] | None = None  # sees each step's `info`
        self.has_blown_up, self.failed_starts = False, 0
        self.physics = getattr(env.unwrapped, "data", None)

    def reset(self, seed: int | None = None) -> Array:
        observation = self._reset_env(self.seed if seed is None and self.resets == 0 else seed)
        before, now = self.action_space, self.env.action_space
        if now is not before and now != before:
            raise RunError(f"A reset changed the task's action space from {before} to {now}.")
        self.resets, self.decisions, self.episode_steps = self.resets + 1, 0, 0
        self.observation, self.has_blown_up = (
            as_seen(self.spaces, self._flat(observation), 0),
            False,
        )
        return self.observation

    def _reset_env(self, seed: int | None) -> Any:
        try:
            observation, _ = self.env.reset(seed=seed)
        except Exception as error:
            refuse_old_api(self.env)
            advice = f" To draw without a display, {INSTALL}." * ("OpenGL" in str(error))
            raise RunError(f"The task's reset raised {describe(error)}{advice}") from error
        return observation

    def step(self, action: Any, most: float = math.inf) -> tuple[Array, float, bool, bool]:
        """Repeats the action, for at most so many steps or until the episode ends.

        A simulator that blows up ends it, with `has_blown_up` set and the observation as it was.
        """
        self.decisions += 1
        reward = 0.0
        try:
            for _ in range(int(min(self.repeat, most))):
                self.episode_steps += 1
                self.steps += 1
                observation, earned, terminated, truncated, info = self.env.step(action)
                if self._is_unstable():
                    return self._blown_up(reward, "MuJoCo found its state unstable.")
                if info and self.on_info:  # a task that resets itself sets its last `info` aside
                    self.on_info(info.get("final_info") or info)
                reward += earned.item() if isinstance(earned, np.ndarray) else float(earned)
                terminated, truncated = bool(terminated), bool(truncated)
                if terminated or truncated:
                    observation = _last_observation(observation, info)
                    break
            taken = self.spaces.from_env([action], 1)[0] if self.spaces.history > 1 else None
            flat = self._flat(observation)
            flat = as_seen(self.spaces, flat, self.decisions, self.observation, taken)
        except RunError:
            raise
        except Exception as error:
            if any(kind.__name__ == "PhysicsError" for kind in type(error).__mro__):
                return self._blown_up(reward, describe(error))
            raise RunError(f"The task's step raised {describe(error)}") from error
        if not math.isfinite(reward):
            raise RunError(f"The task returned a non-finite reward ({reward}).")
        self.observation, self.failed_starts = None if terminated or truncated else flat, 0
        return flat, reward, terminated, truncated

    def _is_unstable(self) -> bool:
        """Gymnasium lets MuJoCo go on from its initial state, which is no step of the task."""
        data = self.physics
        return isinstance(data, mujoco.MjData) and any(data.warning[k].number for k in _UNSTABLE)

    def _blown_up(self, reward: float, cause: str) -> tuple[Array, float, bool, bool]:
        self.failed_starts += self.decisions == 1
        if self.failed_starts > MAX_FAILED_STARTS or self.observation is None:
            raise RunError(f"The task's simulator blows up at the start of every episode: {cause}")
        last, self.observation, self.has_blown_up = self.observation, None, True
        return last, reward, False, True

    @property
    def time_limit(self) -> int | None:
        """In the task's own steps, where it states one."""
        limits = [getattr(layer, "_max_episode_steps", None) for layer in layers(self.env)[:-1]]
        limits.append(getattr(suite_environment(self.env.unwrapped), "_step_limit", None))
        return min(
            (math.ceil(limit) for limit in limits if limit and limit < math.inf), default=None
        )

    def close(self) -> None:
        if self.camera:
            self.camera.close()
        self.env.close()

    def _flat(self, returned: Any) -> Array:
        try:
            observation = self.spaces.flatten(self.camera() if self.camera else returned)
        except (ValueError, TypeError, LookupError) as error:
            raise RunError(f"The task's observation cannot be read: {error}") from error
        if len(observation) != self.spaces.observed_size:
            raise RunError(
                f"The task returned an observation of {len(observation)} numbers, but its "
                f"observation space is {self.env.observation_space}."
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


def _last_observation(returned: Any, info: Any) -> Any:
    """A task that resets itself within its last step puts the true observation in `info`."""
    kept = (info.get(key) for key in ("final_obs", "final_observation", "terminal_observation"))
    return next((each for each in kept if each is not None), returned) if info else returned


def refuse_old_api(wrapped: gym.Env[Any, Any]) -> None:
    env = wrapped.unwrapped
    parameters = inspect.signature(env.reset).parameters
    fault = "" if "seed" in parameters or "**" in str(parameters) else "its reset takes no seed"
    try:
        if not fault and not _is_pair(env.reset(seed=0)):
            fault = "its reset returns no info"
        elif not fault and len(env.step(env.action_space.sample())) == 4:
            fault = "its step returns four values"
    except Exception:  # another fault, which the caller reports
        return
    if fault:
        raise InputError(
            f"The task follows the old Gym API: {fault}. reset(*, seed=None, options=None) must "
            "return (observation, info), and step must return (observation, reward, terminated, "
            "truncated, info)."
        )


def _is_pair(returned: Any) -> bool:
    return isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], dict)
