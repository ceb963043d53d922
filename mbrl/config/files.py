"""Settings as flat, dotted keys, and as TOML files."""

import io
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from charset_normalizer import from_path

from mbrl.config.presets import Settings
from mbrl.config.settings import Config
from mbrl.errors import InputError

MAX_FILE_BYTES = 1_000_000
NONE, TUPLE = "python-none", "python-tuple"


def read_text(path: Path) -> str:
    """As editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252, with any line end."""
    readings = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    if not readings:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252.")
    # Its own ranking would garble a short text that is valid UTF-8.
    text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset)
    return io.StringIO(str(text), newline=None).read()


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, the limit for a settings file.")
        return from_toml(read_text(path).rstrip("\n") + "\n")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def from_toml(text: str) -> dict[str, Any]:
    return dict(_restored(tomllib.loads(text)))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested tables as dotted keys. The value of a constructor argument stays whole."""
    flat: Settings = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and ".args." not in key:
            flat |= flatten(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def nest(flat: Settings) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, name = key.split(".", 2)
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[name] = value
    return tree


def to_settings(config: Config) -> Settings:
    """Every setting by its dotted key, with constant ramps as plain numbers."""
    settings = flatten(config.model_dump(mode="json"))
    for key, value in settings.items():
        section, dot_args, name = key.partition(".args.")
        if dot_args:  # as given, since JSON has no tuples and no infinity
            settings[key] = getattr(config, section).args[name]
        elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], float):
            settings[key] = value[0]
    return settings


def differences(old: Settings, new: Settings) -> dict[str, tuple[Any, Any]]:
    """Both values of each key that differs. A tuple equals its list, and NaN itself."""
    absent = "not set"
    pairs = {key: (old.get(key, absent), new.get(key, absent)) for key in old | new}
    return {
        key: (first, second)
        for key, (first, second) in pairs.items()
        if first != second and _as_json(first) != _as_json(second)
    }


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def to_toml(config: Config) -> str:
    return tomli_w.dumps(nest({key: storable(v) for key, v in to_settings(config).items()}))


def storable(value: Any) -> Any:
    """TOML has no None and no tuple, so they are kept as tables of one marked key."""
    if value is None:
        return {NONE: True}
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [storable(item) for item in value]
        return items if isinstance(value, list) else {TUPLE: items}
    return value


def _restored(value: Any) -> Any:
    if isinstance(value, list):
        return [_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {key: _restored(item) for key, item in value.items()}
    if list(table) == [TUPLE] and isinstance(table[TUPLE], list):
        return tuple(table[TUPLE])
    return None if list(table) == [NONE] else table
