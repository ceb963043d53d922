"""Task ids as people type them. Imports no torch."""

import gymnasium as gym

from mbrl.config.values import import_module
from mbrl.errors import unknown

FROM_PYTHON = "python:"  # marks a setting whose value was an object, and so cannot be imported


def proper_id(typed: str) -> str:
    """The registered id for any letter case. An id without a version means the newest."""
    module, colon, name = typed.strip().rpartition(":")
    if module:
        import_module(module)
    if name in gym.registry:
        return f"{module}{colon}{name}"
    specs = sorted(gym.registry.values(), key=lambda spec: spec.version or 0)
    newest = {spec.id.removesuffix(f"-v{spec.version}").lower(): spec.id for spec in specs}
    spellings = newest | {spec.id.lower(): spec.id for spec in specs}
    if name.lower() not in spellings:
        raise unknown("task", name, newest.values())
    return f"{module}{colon}{spellings[name.lower()]}"
