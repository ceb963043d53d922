"""Saving a task in the middle of an episode."""

import inspect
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
_INNER = "inner environments"
_BOOKKEEPING = {"_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "metadata", "_metadata"}


def snapshot(env: gym.Env[Any, Any]) -> list[Any] | None:
    """The state of the task and each wrapper, or None if one holds what cannot be saved."""
    try:
        return _save_all(env)
    except (TypeError, RecursionError):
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
            physics, layer.data.xpos[:], layer.data.xipos[:], layer.np_random, *arrays = state
            _restore_physics(layer.model, layer.data, physics, *arrays)
        else:
            for name, inner_state in state.pop(_INNER, {}).items():
                restore(vars(layer)[name], inner_state)
            vars(layer).update(state)


def layers(env: Any) -> list[Any]:
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def all_layers(env: Any, seen: frozenset[int] = frozenset()) -> list[Any]:
    """With those of the environments that any layer holds as an attribute."""
    own = [layer for layer in layers(env) if id(layer) not in seen]
    seen |= set(map(id, own))
    inner = (each for layer in own for each in _held(layer).values())
    return own + [layer for each in inner for layer in all_layers(each, seen)]


def _held(layer: Any) -> dict[str, Any]:
    below = set(map(id, layers(layer)))
    found = vars(layer).items()
    return {name: env for name, env in found if isinstance(env, gym.Env) and id(env) not in below}


def _is_pure_function(value: Any) -> bool:
    """One that encloses nothing that could change, or one of Gymnasium's own."""
    if not inspect.isfunction(value):
        return isinstance(value, type | np.ufunc | np.dtype)
    enclosed = (cell.cell_contents for cell in value.__closure__ or ())
    is_constant = all(isinstance(each, int | float | str | None) for each in enclosed)
    return is_constant or value.__module__.startswith("gymnasium.")


def _save_all(env: Any) -> list[Any]:
    return [pack(_save(layer)) for layer in layers(env)]


def _physics(model: Any, data: Any) -> Any:
    physics = np.empty(mujoco.mj_stateSize(model, _PHYSICS))
    mujoco.mj_getState(model, data, physics, _PHYSICS)
    return physics


def _restore_physics(model: Any, data: Any, physics: Any, arrays: Any = None) -> None:
    for name, array in (arrays or {}).items():
        getattr(model, name)[:] = array
    mujoco.mj_setState(model, data, physics, _PHYSICS)


def _save_suite(env: Any) -> Any:
    model, data = env.physics.model.ptr, env.physics.data.ptr
    clock = {name: vars(env)[name] for name in ("_step_count", "_reset_next_step")}
    return _physics(model, data), model_arrays(model), clock, vars(env.task)


def _restore_suite(env: Any, physics: Any, arrays: Any, clock: Any, task: Any) -> None:
    model, data = env.physics.model.ptr, env.physics.data.ptr
    _restore_physics(model, data, physics, arrays)
    mujoco.mj_step1(model, data)  # the suite's step ends with the first half of the next one
    vars(env).update(clock)
    vars(env.task).update(task)


def _save(layer: Any) -> Any:
    if inner := suite_environment(layer):
        return _save_suite(inner)
    if hasattr(layer, "state_dict"):
        return layer.state_dict()
    built_in = type(layer).__module__.startswith("gymnasium.")
    if isinstance(layer, MujocoEnv) and built_in:  # a subclass may hold more
        positions = layer.data.xpos, layer.data.xipos
        model = model_arrays(layer.model)  # a wrapper may vary it
        return _physics(layer.model, layer.data), *positions, layer.np_random, model
    if isinstance(layer, gym.wrappers.PassiveEnvChecker):
        return {}
    attributes = {
        name: value
        for name, value in vars(layer).items()
        if name not in _BOOKKEEPING
        and not (isinstance(value, _DESCRIPTIONS) or _is_pure_function(value))
    }
    if held := _held(layer):
        attributes[_INNER] = {name: _save_all(env) for name, env in held.items()}
    arrays = [value for value in attributes.values() if isinstance(value, np.ndarray)]
    if any(np.may_share_memory(*pair) for pair in combinations(arrays, 2)):
        raise TypeError("arrays that share memory would come back apart")
    return attributes
