"""Naming runs so that only seeds of one experiment share a name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from mbrl.tasks.fingerprint import OF_TASK, mismatch

# These do not change what is learned.
_NEUTRAL = (
    "seed",
    "threads",
    "device",
    "eval.every",
    "eval.episodes",
    "eval.info",
    "checkpoint.",
    "wandb.",
    "tensorboard",
)
_IF_CHOSEN = {"precision", "task.matrix_as"}  # their defaults differ by machine or by release
_OF_TASK = ("task.args.", "task.wrappers")
_MADE = {
    "task.id": OF_TASK,
    "task.reward": ("reward",),
    "task.termination": ("termination",),
    "data": ("data",),
    "method": ("code",),
}


class Record(NamedTuple):
    """One run, from a folder or from W&B."""

    settings: dict[str, Any]
    overrides: dict[str, Any]  # the settings that differ from the presets
    status: str
    rows: list[dict[str, Any]]
    source: str
    made: dict[str, Any] | None = None  # what its task turned out to be


def labels(records: list[Record]) -> list[tuple[str, str]]:
    """Each run's task and method, with the settings in which it differs from its namesakes."""
    records = _told_apart(records)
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


def _told_apart(records: list[Record]) -> list[Record]:
    """Adds a setting wherever one name stood for different tasks or functions."""
    places: dict[str, str] = {}  # equal data goes by the first of its paths
    records = [
        r._replace(settings=r.settings | {"data": places.setdefault(digest, r.settings["data"])})
        if (digest := (r.made or {}).get("data"))
        else r
        for r in records
    ]
    for key, aspects in _MADE.items():
        kinds: dict[str, list[dict[str, Any]]] = defaultdict(list)
        names = [
            repr((r.settings[key], r.settings["task.id"], _task_arguments(r))) for r in records
        ]
        numbers = [
            _kind(r.made, kinds[name], aspects) for r, name in zip(records, names, strict=True)
        ]
        told = []
        for record, name, number in zip(records, names, numbers, strict=True):
            if len(kinds[name]) > 1 and key == "task.id":
                made = _describe(record.made, number, kinds[name])
                record = record._replace(settings=record.settings | {"task.args.made": made})
            elif len(kinds[name]) > 1:
                change = {key: f"{record.settings[key]} #{number}"}
                record = record._replace(settings=record.settings | change)
            told.append(record)
        records = told
    return records


def _kind(made: dict[str, Any] | None, kinds: list[dict[str, Any]], aspects: Iterable[str]) -> int:
    """Its number among the kinds so far, from 1. A released run recorded nothing, and gets 0."""
    if made is None:
        return 0
    if not any(same := [not mismatch(kind, made, aspects) for kind in kinds]):
        kinds.append(made)
    return [*same, True].index(True) + 1


def _describe(made: dict[str, Any] | None, number: int, kinds: list[dict[str, Any]]) -> str:
    if made is None:
        return "unrecorded"
    is_unique = sum(kind["id"] == made["id"] for kind in kinds) == 1
    details = [*made["wrappers"], *(f"{name}={value}" for name, value in made["args"].items())]
    return str(made["id"]) if is_unique else " ".join([made["id"], *details, f"#{number}"])


def _name(settings: Mapping[str, Any]) -> str:
    return str(settings.get("label") or settings["method"])


def _task_arguments(record: Record) -> dict[str, Any]:
    return {key: value for key, value in record.settings.items() if key.startswith(_OF_TASK)}


def _recipe(record: Record) -> dict[str, Any]:
    skipped = (*_NEUTRAL, *_OF_TASK, *_IF_CHOSEN - record.overrides.keys())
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
