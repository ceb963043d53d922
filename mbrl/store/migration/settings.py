"""The settings of an earlier format's run."""

import re
from collections.abc import Mapping
from typing import Any

from mbrl.config import Config
from mbrl.config.files import to_settings
from mbrl.config.presets import Settings

_RENAMED = {"episode_share": "episodes_ahead"}
_REMOVED = {  # with the value that now always holds
    "max_stake": 0,
    "foresight": 1,
    "model.rows_per_input": 0,
    "learner.trusted_rows": 0,
    "real.recent": 3000,
    "learner.value_weight": 0.5,
    "vg.target_rate": 0.2,
    "vg.shared_bonus": False,
    "model.reward_margin": 0,
    "model.joint_noise": False,
    "vg.max_grad_norm": 1,
    "ppo.value_clip": 0,
    "trpo.iterations": 10,
    "trpo.backtracks": 10,
    "offpolicy.target_noise": 0.2,
    "offpolicy.policy_delay": 2,
}
_DEFAULTS = to_settings(Config()) | {"precision": "float32", "task.matrix_as": "vector"}


def renamed(settings: Settings) -> Settings:
    """Under today's keys, and without those that are gone."""
    return {_RENAMED.get(key, key): value for key, value in settings.items() if key not in _REMOVED}


def completed(settings: Settings) -> Settings:
    """Also with the settings that did not exist when a run was made, as they then held."""
    settings = _DEFAULTS | renamed(settings)
    if isinstance(project := settings["wandb.project"], str):  # format 1 let in any
        settings["wandb.project"] = re.sub(r"[/\\#?%:]", "-", project)[:128]
    return settings


def lost(settings: Settings) -> list[str]:
    """The removed settings that made a difference to a run."""
    idle = () if settings.get("model.enabled") else ("model.", "vg.")
    changed = (key for key, value in _REMOVED.items() if settings.get(key, value) != value)
    return [key for key in changed if not key.startswith(idle)]


def recorded(info: Mapping[str, Any], found: Settings) -> Settings:
    """What run.json says that config.toml, which holds `found`, must hold."""
    if info["format"] > 1:
        return completed(info.get("settings", found))
    # It recorded less, and `resume` changed its steps in config.toml alone.
    named = {"task.id": info["task"], "method": info["method"], "seed": info["seed"]}
    return completed(found | named | info["overrides"] | {"steps": found.get("steps")})
