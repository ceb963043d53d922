"""Layers the settings (defaults < method < task preset < file < flags) and validates them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from mbrl.config.contradictions import contradictions
from mbrl.config.files import flatten, nest, read_toml
from mbrl.config.methods import Settings, method_settings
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
        if key in _CHOICES and isinstance(value, str) and ":" not in value:
            value = value.strip().lower().replace("_", "-")
        proper[key + dot_args + argument] = value
    return proper


def _check_storable(key: str, value: Any) -> None:
    try:
        tomli_w.dumps({"value": value})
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


def resolve(settings: Mapping[str, Any] | None = None, file: str | Path | None = None) -> Config:
    """The full, validated settings for a few chosen ones, such as `{"method": "ppo"}`."""
    chosen = chosen_settings(settings or {}, file)
    name, task = str(chosen.get("method", Config().method)), str(chosen.get("task.id", ""))
    method = method_settings(name)
    with_model = validate({"model.enabled": (method | chosen).get("model.enabled", False)})
    presets = method | task_settings(task, name, with_model.model.enabled)
    config = validate(presets | chosen)
    if "model.elites" not in chosen:  # fewer members need no second flag
        elites = min(config.model.elites, config.model.members)
        config = validate(presets | chosen | {"model.elites": elites})
    if problems := list(contradictions(config)):
        raise InputError(" ".join(problems))
    return config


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
