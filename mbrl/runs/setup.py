"""From what the user asked for to checked settings and a folder. Imports no torch."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mbrl.config import Config, resolve
from mbrl.config.derived import RULES, Sizes, derived, lifted_rules
from mbrl.config.files import differences, to_settings
from mbrl.config.methods import method_settings
from mbrl.config.parts import has_own_step
from mbrl.config.presets import Settings
from mbrl.config.references import FROM_PYTHON
from mbrl.config.resolve import changed, given_objects, normalize, validate
from mbrl.config.trust import named_code, require_trust
from mbrl.config.usage import unused
from mbrl.errors import InputError, unknown
from mbrl.store.folder import FREE_TO_EDIT, Run
from mbrl.tasks.registry import proper_id

log = logging.getLogger("mbrl")
OBJECTS = {
    "task": "task.id",
    "reward": "task.reward",
    "termination": "task.termination",
    "model": "model.kind",
    "policy": "agent.policy",
    "learner": "learner.kind",
    "schedule": "schedule.kind",
}
# The settings that give saved weights their shapes or their meaning.
SHAPES = (
    *("agent.hidden", "agent.activation", "agent.squash", "agent.state_std", "agent.critic_norm"),
    *("agent.critic_prior", "model.hidden", "model.width_per_input", "model.activation"),
    *("model.gated", "model.members", "model.elites", "model.probabilistic", "model.target"),
    *("model.linear", "agent.overreach", "agent.policy_norm", "agent.critic_gated"),
)


class Request(NamedTuple):
    """How a call of `train` or `resume` wants its run carried out."""

    callbacks: list[Callable[..., Any]]
    quiet: bool
    names_data: bool  # `train` does, and `resume` takes the folder's word
    overwrite: bool
    accept_edits: bool


def configure(settings: Mapping[str, Any], warned: set[str] | None = None) -> Config:
    """Warns of what may not be meant, but for the warnings in `warned`, to which it adds."""
    chosen, warned = normalize(settings), set() if warned is None else warned
    task = chosen.get("task.id")
    if not task or not isinstance(task, str):
        raise InputError("Name a task, such as Hopper-v5.")
    config = resolve(chosen | {"task.id": proper_id(task)})
    if config.init_from:
        config = resolve(_lent_shapes(config, chosen) | chosen | {"task.id": config.task.id})
    for doubt in _doubts(config, chosen):
        if doubt not in warned:
            warned.add(doubt)
            log.warning("%s", doubt)
    return config


def _lent_shapes(config: Config, chosen: Settings) -> Settings:
    """A warm start takes a model as it is, and likewise an agent of the same method."""
    source = Run(config.init_from)
    if not source.config_file.exists():
        return {}
    theirs = source.config
    lent = ("model.",) * (theirs.model.enabled and config.model.enabled)
    lent += ("agent.",) * (theirs.method == config.method)
    keys = set(SHAPES) - ({"model.elites"} if "model.members" in chosen else set())
    return {k: v for k, v in to_settings(theirs).items() if k in keys and k.startswith(lent)}


def overrides(config: Config, sizes: Sizes | None = None) -> Settings:
    """The settings that differ from the presets of the run's method, task and classes.

    With `sizes`, a value that the presets would have derived is none of them.
    """
    named: Settings = {"task.id": config.task.id, "method": config.method}
    named["task.pixels"] = config.task.pixels  # which turns a task's preset off
    if config.method.endswith(config.learner.kind):  # it may carry the method's class
        named["learner.kind"] = config.learner.kind
    preset = resolve(named)
    if has_own_step(config):
        preset = changed(preset, {"model.margin": 0})
    preset = changed(preset, {"task.pixels": 0})
    pairs = differences(to_settings(preset), to_settings(config))
    found = {key: new for key, (_, new) in pairs.items()}
    implied = lifted_rules(found).items()
    if sizes is not None:
        in_force = differences(*(to_settings(derived(each, sizes)) for each in (preset, config)))
        meant = in_force.keys() | lifted_rules(in_force)
        found = {key: value for key, value in found.items() if key in meant}
    return {key: value for key, value in found.items() if (key, value) not in implied}


def _doubts(config: Config, chosen: Settings) -> Iterator[str]:
    preset = validate(method_settings(config.method, config.learner.kind))
    is_changed = preset.learner.kind != config.learner.kind
    if not config.label and (is_changed or preset.model.enabled != config.model.enabled):
        yield (
            f"The run is labelled {config.method}, but its settings override that method: "
            f"learner.kind is {config.learner.kind} and model.enabled is {config.model.enabled}."
        )
    # A whole config.toml gives every setting, which is no sign that its user counts on them.
    is_whole = chosen.keys() >= {"a2c.window", "trpo.damping", "options.count", "ppo.clip"}
    given = list(overrides(config) if is_whole else chosen)
    if ignored := unused(given, config):
        yield f"With these settings, {config.method} ignores {', '.join(ignored)}."
    if config.data and not config.model.enabled and unused(["offpolicy.minibatch"], config):
        yield f"With no model and no replay, {config.method} learns only its scalers from the data."
    if config.schedule.kind == "no-cyber" and config.has_agent and not config.real.learn:
        yield "The agent will not learn: no-cyber trains on real data alone, and real.learn is off."


def by_key(**objects: Any) -> dict[str, Any]:
    """Python's keyword arguments for classes and functions, under their settings' keys."""
    for name in objects.keys() - OBJECTS.keys():
        raise unknown("argument", name, OBJECTS)
    return {OBJECTS[name]: value for name, value in objects.items()}


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.=,+-]+", "_", text).strip("._") or "_"


def default_folder(config: Config, root: Path = Path("runs"), label: str | None = None) -> Path:
    task = folder_name(config.task.id.removeprefix(FROM_PYTHON))
    return root / task / folder_name(label or config.name) / f"seed-{config.seed}"


def settle(
    run: Run,
    wanted: Config,
    chosen: Settings | None = None,
    sizes: Sizes | None = None,
    trust: bool = False,
) -> Config:
    """The settings to go on with. Refuses a folder that holds another run, or someone's files.

    A run keeps its own value of a setting that was neither `chosen` now nor when it began, since
    that can differ only because a default has moved.
    """
    if not run.info_file.exists():
        ours = (run.config_file, run.log_file, run.checkpoint_file, run.policy_file)
        if taken := [file.name for file in ours if file.exists()]:
            raise InputError(
                f"{run.path} is not a run folder, and its {taken[0]} would be overwritten. "
                "Choose another --out."
            )
        return wanted
    if not (run.config_file.exists() or run.checkpoint_file.exists()):
        return wanted
    old = run.config
    if known := sizes or run.info.get("sizes"):
        old, wanted = derived(old, Sizes(*known)), derived(wanted, Sizes(*known))
    new = to_settings(wanted)
    meant = {"task.id", "method", "seed", *(chosen or new), *run.info["overrides"]}
    if have_data := bool(old.data and wanted.data):  # its content is compared, not its path
        meant.discard("data")
    meant |= {key for rule, key in RULES.items() if rule in meant}
    conflicts = {
        key: pair
        for key, pair in differences(to_settings(old), new).items()
        if key in meant and not key.startswith(FREE_TO_EDIT)
    }
    if conflicts:
        named = [f"{key} is {then!r} there, not {now!r}" for key, (then, now) in conflicts.items()]
        more = f"; and {len(named) - 8} more" if len(named) > 8 else ""
        extend = ", or extend it with `mbrl resume --steps`" * (list(conflicts) == ["steps"])
        raise InputError(
            f"{run.path} holds a run with other settings: {'; '.join(named[:8])}{more}. "
            f"Choose another --out, or start anew with --overwrite{extend}."
        )
    free = [*(key for key in chosen or new if key.startswith(FREE_TO_EDIT)), "device", "threads"]
    data = {"data": wanted.data} if have_data else {}
    settled = changed(old, given_objects(wanted) | {key: new[key] for key in free} | data)
    if not trust:
        require_trust(named_code(settled) - named_code(wanted), run.path)
    return settled
