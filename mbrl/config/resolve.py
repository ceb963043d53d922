"""Layers the settings, and validates them.

defaults < method < task preset < the `defaults` of a user's classes < file < flags
"""

from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from mbrl.config.contradictions import contradictions
from mbrl.config.files import flatten, nest, read_toml, storable, to_settings
from mbrl.config.methods import method_settings
from mbrl.config.parts import declared
from mbrl.config.presets import Settings
from mbrl.config.references import Given
from mbrl.config.settings import Config, Section
from mbrl.config.task_presets import task_settings
from mbrl.errors import InputError, unknown


def _fields() -> dict[str, FieldInfo]:
    fields: dict[str, FieldInfo] = {}
    for name, field in Config.model_fields.items():
        if isinstance(field.default, Section):
            inner = type(field.default).model_fields
            fields |= {f"{name}.{key}": value for key, value in inner.items()}
        else:
            fields[name] = field
    return fields


FIELDS = _fields()
_CHOICES = {"method", "device", "precision", "wandb.mode", "learner.kind", "schedule.kind"}
_CHOICES |= {"model.kind"}


def normalize(settings: Mapping[str, Any]) -> Settings:
    """Flat settings under their proper keys; an unknown key is refused."""
    proper: Settings = {}
    for typed, value in flatten(settings).items():
        section, dot_args, argument = typed.partition(".args.")
        key = section.lower().replace("-", "_")
        key = "task.id" if key == "task" and not dot_args else key
        if (f"{key}.args" if dot_args else key) not in FIELDS:
            raise unknown("setting", typed, FIELDS)
        if key.endswith(".args"):
            raise InputError(f"Give each of {key} its own key, as {key}.NAME.")
        if dot_args:
            _check_storable(typed, value)
        elif callable(value):
            value = Given(value)
        if key in _CHOICES and type(value) is str and ":" not in value:
            value = value.strip().lower().replace("_", "-")
        proper[key + dot_args + argument] = value
    return proper


def _check_storable(key: str, value: Any) -> None:
    try:
        tomli_w.dumps({"value": storable(value)})
    except TypeError:
        raise InputError(
            f"{key} = {value!r} cannot be kept in config.toml. Use numbers, text, booleans, "
            "lists and tables, or pass a factory that holds the value."
        ) from None


def chosen_settings(settings: Mapping[str, Any], file: str | Path | None = None) -> Settings:
    """What the user set: the file's settings, then the others over them."""
    from_file: Settings = {}
    if file is not None:
        tree = read_toml(Path(file))
        try:
            from_file = normalize(tree)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    return from_file | normalize(settings)


def lifted_bounds(chosen: Settings) -> Settings:
    """A value that someone chose holds on any task, so the rule that would bound it is off."""
    bounded = {
        "episode_share": "discount",
        "max_stake": "discount",
        "model.width_per_input": "model.hidden",
        "model.rows_per_input": "model.weight_decay",
        "vg.entropy_offset": "vg.target_entropy",
    }
    return {rule: 0 for rule, key in bounded.items() if key in chosen}


def resolve(settings: Mapping[str, Any] | None = None, file: str | Path | None = None) -> Config:
    """The full, validated settings for a few chosen ones, such as `{"method": "ppo"}`."""
    chosen = chosen_settings(settings or {}, file)
    name, task = str(chosen.get("method", Config().method)), str(chosen.get("task.id", ""))
    method = method_settings(name, chosen.get("learner.kind", ""))
    with_model = validate({"model.enabled": (method | chosen).get("model.enabled", False)})
    presets = method | task_settings(task, with_model.model.enabled)
    for defaults in declared(validate(presets | chosen), "defaults"):
        presets |= lifted_bounds(normalize(defaults)) | normalize(defaults)
    presets |= lifted_bounds(chosen)
    if "model.elites" in chosen:  # they need members to be chosen from
        presets["model.members"] = max(presets.get("model.members", 0), Config().model.members)
    config = validate(presets | chosen)
    if "model.elites" not in chosen:  # fewer members need no second flag
        elites = min(config.model.elites, config.model.members)
        config = validate(presets | chosen | {"model.elites": elites})
    if problems := list(contradictions(config)):
        raise InputError(" ".join(problems))
    return config


def given_objects(config: Config) -> Settings:
    """The settings that carry objects, which `to_settings` reduces to their names."""
    values = {key: attrgetter(key)(config) for key in FIELDS}
    return {
        key: value
        for key, value in values.items()
        if any(isinstance(each, Given) for each in (value if type(value) is tuple else [value]))
    }


def changed(config: Config, changes: Settings) -> Config:
    return validate(to_settings(config) | given_objects(config) | changes)


def validate(settings: Settings) -> Config:
    try:
        return Config.model_validate(nest(settings))
    except ValidationError as error:
        problems: dict[str, str] = {}
        for problem in error.errors():
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            problems.setdefault(key, f"Bad value {settings.get(key)!r} for {key}: {reason}.")
        raise InputError(" ".join(problems.values())) from None
