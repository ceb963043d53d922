"""Layers the settings, and validates them.

defaults < method < task preset < the `defaults` of a user's classes < file < flags
"""

from collections.abc import Callable, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from mbrl.config.contradictions import contradictions
from mbrl.config.derived import lifted_rules
from mbrl.config.files import flatten, nest, read_toml, storable, to_settings
from mbrl.config.methods import FOR_IMAGES, method_settings
from mbrl.config.parts import MODELS, declared, has_own_step, inherited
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


def chosen_settings(
    settings: Mapping[str, Any],
    file: str | Path | None = None,
    read: Callable[[Path], Settings] = read_toml,
) -> Settings:
    """What the user set: the file's settings, then the others over them."""
    from_file: Settings = {}
    if file is not None:
        tree = read(Path(file))
        try:
            from_file = normalize(tree)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    given = normalize(settings)
    lifted = {rule: off for rule, off in lifted_rules(given).items() if rule in from_file}
    return from_file | lifted | given


def resolve(settings: Mapping[str, Any] | None = None, file: str | Path | None = None) -> Config:
    """The full, validated settings for a few chosen ones, such as `{"method": "ppo"}`."""
    chosen = chosen_settings(settings or {}, file)
    if pixels := validate({"task.pixels": chosen.get("task.pixels", 0)}).task.pixels:
        chosen = {"method": FOR_IMAGES} | chosen
    name, task = str(chosen.get("method", Config().method)), str(chosen.get("task.id", ""))
    method = method_settings(name, chosen.get("learner.kind", ""))
    with_model = validate({"model.enabled": (method | chosen).get("model.enabled", False)})
    presets = method | task_settings(task, with_model.model.enabled, pixels > 0)
    if has_own_step(config := validate(presets | chosen)):
        presets["model.margin"] = 0
    if inherited("model.kind", config.model.kind) is not MODELS["ensemble"]:
        presets |= {"model.linear": False, "cyber.disagreement_bonus": 0}  # it may lack members
    for defaults in declared(validate(presets | chosen), "defaults"):
        presets |= lifted_rules(normalize(defaults)) | normalize(defaults)
    presets |= lifted_rules(chosen)
    is_latent = (presets | chosen).get("model.kind") == "latent"  # which has no elites
    if "model.elites" in chosen and not is_latent:  # they need members to be chosen from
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


def given_again(config: Config, objects: Mapping[str, Any]) -> Settings:
    """Objects for a saved run's settings, by key, under the names that the run knows them by."""
    found, settings = {}, to_settings(config)
    for key, value in objects.items():
        if value is None:
            continue
        if not callable(value):
            raise InputError(f"{key} takes the class or function itself, not {value!r}.")
        if not settings[key] or (key.endswith(".kind") and ":" not in settings[key]):
            raise InputError(f"The run has no {key} of its own, so none can be given now.")
        found[key] = Given(value, settings[key])
    return found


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
