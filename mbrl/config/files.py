"""Settings as flat, dotted keys, and as TOML files."""

import codecs
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from mbrl.config.methods import Settings
from mbrl.config.settings import Config
from mbrl.errors import InputError

MAX_FILE_BYTES = 1_000_000


def decode_text(data: bytes) -> str:
    """Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252, any line end."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 1 MB, the limit for a settings file.")
    try:
        return tomllib.loads(decode_text(data).rstrip("\n") + "\n")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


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
    return {
        key: value[0] if _is_constant(key, value) else value
        for key, value in flatten(config.model_dump(mode="json")).items()
    }


def _is_constant(key: str, value: Any) -> bool:
    is_ramp = isinstance(value, list) and ".args." not in key and not key.endswith(".hidden")
    return is_ramp and len(value) == 1 and not isinstance(value[0], str)


def to_toml(config: Config) -> str:
    return tomli_w.dumps(nest(to_settings(config)))
