"""Facts about known tasks: what they observe, and how long a run on them lasts by default.

Nothing here changes how a method learns, so a task of your own is treated as these are.
"""

from mbrl.config.presets import Settings

_OBSERVATIONS: dict[str, Settings] = {
    "Ant-v5": {"task.args.include_cfrc_ext_in_observation": False},
    "Humanoid-v5": {
        f"task.args.include_{part}_in_observation": False
        for part in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
    },
}
_DROPPED = {"Ant-v5": 78, "Humanoid-v5": 303}  # the plain task's last entries
_NAMESPACES: dict[str, Settings] = {
    "dm_control": {"task.action_repeat": 2},
    "metaworld": {"task.action_repeat": 2},
}

_STEPS_WITH_MODEL = {
    "CartPole-v1": 10_000,  # a pole is balanced far sooner, but is then often lost for a while
    "InvertedPendulum-v5": 10_000,
    "MountainCarContinuous-v0": 20_000,
    "Pendulum-v1": 5000,
    "InvertedDoublePendulum-v5": 15_000,
    "Reacher-v5": 15_000,
}


def task_settings(task: str, with_model: bool, with_camera: bool = False) -> Settings:
    namespace = task.rpartition(":")[2].rpartition("/")[0]
    settings = _NAMESPACES.get(namespace, {}) | ({} if with_camera else _OBSERVATIONS.get(task, {}))
    if with_model and task in _STEPS_WITH_MODEL:
        settings |= {"steps": _STEPS_WITH_MODEL[task], "eval.every": 1000}
    return settings


def preset_arguments(task: str, args: Settings) -> Settings:
    """Those of a task's arguments that its preset chose."""
    preset = _OBSERVATIONS.get(task, {})
    return {
        name: value
        for name, value in args.items()
        if f"task.args.{name}" in preset and preset[f"task.args.{name}"] == value
    }


def dropped_entries(task: str, args: Settings) -> int:
    """How many of the plain task's observations its whole preset leaves out, at their end."""
    is_whole = len(preset_arguments(task, args)) == len(_OBSERVATIONS.get(task, {}))
    return _DROPPED.get(task, 0) * is_whole
