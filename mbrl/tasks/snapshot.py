"""Saving a task in the middle of an episode."""

from itertools import combinations
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

from mbrl.data.packing import pack, unpack
from mbrl.tasks.control_suite import model_arrays, suite_environment

_PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION  # includes the solver's warm start
_DESCRIPTIONS = (gym.Env, gym.Space, gym.envs.registration.EnvSpec)
_BOOKKEEPING = {"_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "metadata", "_metadata"}


def snapshot(env: gym.Env[Any, Any]) -> list[Any] | None:
    """The state of the task and each wrapper, or None if one holds what cannot be saved."""
    try:
        return [pack(_save(layer)) for layer in layers(env)]
    except TypeError:
        return None


def restore(env: gym.Env[Any, Any], saved: list[Any]) -> None:
    """Puts a task that has been reset into a saved state."""
    for layer, packed in zip(layers(env), saved, strict=True):
        state = unpack(packed)
        if inner := suite_environment(layer):
            _restore_suite(inner, *state)
        elif hasattr(layer, "state_dict"):
            layer.load_state_dict(state)
        elif isinstance(layer, MujocoEnv):
            # Rewards read the body positions of the last step, so no mj_forward may follow.
            physics, layer.data.xpos[:], layer.data.xipos[:], layer.np_random = state
            mujoco.mj_setState(layer.model, layer.data, physics, _PHYSICS)
        else:
            vars(layer).update(state)


def layers(env: Any) -> list[Any]:
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _physics(model: Any, data: Any) -> Any:
    physics = np.empty(mujoco.mj_stateSize(model, _PHYSICS))
    mujoco.mj_getState(model, data, physics, _PHYSICS)
    return physics


def _save_suite(env: Any) -> Any:
    model, data = env.physics.model.ptr, env.physics.data.ptr
    clock = {name: vars(env)[name] for name in ("_step_count", "_reset_next_step")}
    return _physics(model, data), model_arrays(model), clock, vars(env.task)


def _restore_suite(env: Any, physics: Any, arrays: Any, clock: Any, task: Any) -> None:
    model, data = env.physics.model.ptr, env.physics.data.ptr
    for name, array in arrays.items():
        getattr(model, name)[:] = array
    mujoco.mj_setState(model, data, physics, _PHYSICS)
    mujoco.mj_step1(model, data)  # the suite's step ends with the first half of the next one
    vars(env).update(clock)
    vars(env.task).update(task)


def _save(layer: Any) -> Any:
    if inner := suite_environment(layer):
        return _save_suite(inner)
    if hasattr(layer, "state_dict"):
        return layer.state_dict()
    built_in = type(layer).__module__.startswith("gymnasium.")
    if isinstance(layer, MujocoEnv) and built_in:  # a subclass may change its model as it runs
        return _physics(layer.model, layer.data), layer.data.xpos, layer.data.xipos, layer.np_random
    if isinstance(layer, gym.wrappers.PassiveEnvChecker):
        return {}
    attributes = {
        name: value
        for name, value in vars(layer).items()
        if name not in _BOOKKEEPING and not isinstance(value, _DESCRIPTIONS)
    }
    arrays = [value for value in attributes.values() if isinstance(value, np.ndarray)]
    if any(np.may_share_memory(*pair) for pair in combinations(arrays, 2)):
        raise TypeError("arrays that share memory would come back apart")
    return attributes
