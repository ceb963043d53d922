"""Tasks' names as people type them. Imports no torch."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from mbrl.config.references import import_module, import_object, is_object
from mbrl.errors import unknown
from mbrl.tasks import control_suite, meta_world

Factory = Callable[..., gym.Env[Any, Any]]


def proper_id(typed: str) -> str:
    """The registered id for any letter case, or a factory's `module:name` as it is.

    An id without a version means the newest.
    """
    if is_object(typed):
        return typed
    module, colon, name = typed.strip().rpartition(":")
    if named_factory(typed.strip()):
        return typed.strip()
    for suite in (control_suite, meta_world):
        if name.lower().startswith(suite.NAMESPACE) and name not in gym.registry:
            suite.register()
    if spec := _find(name):
        return f"{module}{colon}{spec.id}"
    raise unknown("task", name, (spec.id for spec in _newest().values()))


def named_factory(reference: str) -> Factory | None:
    """What a reference stands for, unless that is an id which its module registers."""
    module, _, name = reference.rpartition(":")
    if is_object(reference):
        given: Factory = import_object(reference)
        return given
    found = getattr(import_module(module), name, None) if module else None
    if not callable(found):
        return None
    # A user's class Pendulum is not the Pendulum-v1 of Gymnasium, or of any other package.
    entry = spec.entry_point if (spec := _find(name)) else None
    home = (
        entry
        if isinstance(entry, str)
        else getattr(getattr(entry, "func", entry), "__module__", "")
    )
    is_its_id = f"{home}.".replace(":", ".").startswith((f"{module}.", f"{found.__module__}."))
    return None if is_its_id else found


def _newest() -> dict[str, gym.envs.registration.EnvSpec]:
    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    return {spec.id.removesuffix(f"-v{spec.version}").lower(): spec for spec in specs}


def _find(name: str) -> gym.envs.registration.EnvSpec | None:
    spellings = _newest() | {spec.id.lower(): spec for spec in gym.registry.values()}
    return gym.registry.get(name) or spellings.get(name.lower())
