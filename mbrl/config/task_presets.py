"""Task presets: sizes, discount and observation options, never rewards or shaping."""

from mbrl.config.presets import Settings

# For every method, so that all methods meet the same task.
_ALWAYS: dict[str, Settings] = {
    "Ant-v5": {"task.args.include_cfrc_ext_in_observation": False},
    "Humanoid-v5": {
        f"task.args.include_{part}_in_observation": False
        for part in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")
    },
    "Swimmer-v5": {"discount": 0.999},
}
_NAMESPACES: dict[str, Settings] = {"dm_control": {"task.action_repeat": 2}}

_SMALL: Settings = {"real.warmup": 500, "steps": 15_000, "eval.every": 1000}
_TINY: Settings = _SMALL | {"model.hidden": [64, 64], "steps": 5000}
_LARGE: Settings = {"model.hidden": [200, 200, 200], "model.updates": 30}

_WITH_MODEL: dict[str, Settings] = {
    "CartPole-v1": _TINY,
    "InvertedPendulum-v5": _TINY,
    "MountainCarContinuous-v0": _TINY | {"real.episode_steps": 0},
    "Pendulum-v1": _TINY,
    "InvertedDoublePendulum-v5": _SMALL,
    "Reacher-v5": _SMALL,
    "Walker2d-v5": _LARGE,
    "Ant-v5": _LARGE,
    "Humanoid-v5": _LARGE,
}

# Measured with the default method, and so kept from the others.
_FOR_DYNA: dict[str, Settings] = {
    "Pendulum-v1": {"discount": 0.98, "vg.updates": 8},
    "InvertedDoublePendulum-v5": {"vg.updates": 6},
    "Reacher-v5": {"discount": 0.98, "vg.updates": 4},
    "Walker2d-v5": {"vg.updates": 6, "model.updates": 50},
    # With fewer updates the arm reaches the object, and never learns to push it.
    "Pusher-v5": {"discount": 0.98, "vg.updates": 8, "model.updates": 50},
    # The value gradient finds the gait; with few updates it is found and lost again.
    "Swimmer-v5": {"discount": 0.997, "vg.updates": 6},
    # Once it has a gait, a shorter horizon speeds it up; a still shorter one lets it flip.
    "HalfCheetah-v5": {"foresight": [1, 0.5], "vg.updates": 4, "model.updates": 15},
    # A short-sighted agent learns to move, and then a far-sighted one not to fall.
    "Hopper-v5": {"discount": 0.997, "foresight": [0.2, 1, 0.7]},
    "Humanoid-v5": {"discount": 0.997, "foresight": [0.25, 1, 0.4]}
    | {"agent.hidden": [128, 128], "vg.updates": 4},
}


def task_settings(task: str, method: str, with_model: bool) -> Settings:
    sizes = _WITH_MODEL.get(task, {}) if with_model else {}
    if method == "mbpo":  # a baseline keeps its published model
        sizes = {key: value for key, value in sizes.items() if not key.startswith("model.")}
    if method == "pets":  # it has one setting for all tasks
        sizes = {key: value for key, value in sizes.items() if key in ("steps", "eval.every")}
    if method in ("dyna", "dyna-mpc"):
        sizes = sizes | _FOR_DYNA.get(task, {})
    namespace = task.rpartition(":")[2].rpartition("/")[0]
    return _NAMESPACES.get(namespace, {}) | _ALWAYS.get(task, {}) | sizes


def preset_arguments(task: str, args: Settings) -> Settings:
    """Those of a task's arguments that its preset chose."""
    preset = _ALWAYS.get(task, {})
    return {
        name: value
        for name, value in args.items()
        if f"task.args.{name}" in preset and preset[f"task.args.{name}"] == value
    }
