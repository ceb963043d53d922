"""Naming runs so that only seeds of one experiment share a name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

# These do not change what is learned.
_NEUTRAL = ("seed", "threads", "device", "eval.every", "eval.episodes", "checkpoint.", "wandb.")


class Record(NamedTuple):
    """One run, from a folder or from W&B."""

    settings: dict[str, Any]
    overrides: dict[str, Any]  # the settings that differ from the presets
    status: str
    rows: list[dict[str, Any]]
    source: str


def labels(records: list[Record]) -> list[tuple[str, str]]:
    """Each run's task and method, with the settings in which it differs from its namesakes."""
    task_keys = _varying(records, lambda r: r.settings["task.id"], _task_arguments)
    in_task = _varying(records, lambda r: (r.settings["task.id"], _name(r.settings)), _recipe)
    # Presets and budgets differ between tasks by design; any other choice makes another method.
    method_keys = _varying(records, lambda r: _name(r.settings), _chosen)
    for (_, method), keys in in_task.items():
        method_keys[method] |= keys - {"steps"}

    named = []
    for settings, *_ in records:
        task, method = settings["task.id"], _name(settings)
        keys = method_keys[method] | in_task[task, method]
        named.append((_label(task, task_keys[task], settings), _label(method, keys, settings)))
    return named


def _name(settings: Mapping[str, Any]) -> str:
    return str(settings.get("label") or settings["method"])


def _task_arguments(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.settings.items() if key.startswith("task.args.")}


def _recipe(record: Record) -> dict[str, Any]:
    skipped = (*_NEUTRAL, "task.args.", *{"precision"} - record.overrides.keys())
    return {key: value for key, value in record.settings.items() if not key.startswith(skipped)}


def _chosen(record: Record) -> dict[str, Any]:
    return {k: v for k, v in _recipe(record).items() if k in record.overrides and k != "steps"}


def _varying(
    records: Iterable[Record],
    group: Callable[[Record], Hashable],
    values: Callable[[Record], dict[str, Any]],
) -> dict[Any, set[str]]:
    first: dict[Hashable, dict[str, Any]] = {}
    keys: dict[Any, set[str]] = defaultdict(set)
    for record in records:
        own = values(record)
        other = first.setdefault(group(record), own)
        keys[group(record)] |= {key for key in own | other if own.get(key) != other.get(key)}
    return keys


def _label(name: str, keys: set[str], settings: Mapping[str, Any]) -> str:
    parts = [f"{k.removeprefix('task.args.')}={settings.get(k, 'default')}" for k in sorted(keys)]
    return f"{name} [{', '.join(parts)}]" if parts else name
