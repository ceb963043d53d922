"""Reading the transitions that `--data` names: a run folder, a .npz, a Minari dataset or a dict."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mbrl.config import Config
from mbrl.config.references import ARRAYS, Given, import_object
from mbrl.config.task_presets import dropped_entries
from mbrl.data import Batch
from mbrl.errors import InputError, describe
from mbrl.runs.memory import BUFFER_COPIES, available_bytes
from mbrl.store import minari_sets
from mbrl.store.folder import Run
from mbrl.store.minari_sets import MINARI
from mbrl.store.saved import SavedRun
from mbrl.tasks.origin import ORIGIN, Transitions, check_origin, describe_origin, in_order
from mbrl.tasks.spaces import Spaces
from mbrl.tasks.termination import can_terminate
from mbrl.tasks.transitions import from_arrays, proper_name

log = logging.getLogger("mbrl")


def read_data(config: Config, spaces: Spaces, made: Mapping[str, Any], rule: str | None) -> Batch:
    """For the task that `made` describes, whose built-in termination rule that is."""
    task = config.task
    spaces = replace(spaces, dropped=dropped_entries(task.id, task.args))
    limit = made["time_limit"] and -(-made["time_limit"] // task.action_repeat)
    try:
        found = _read(config, spaces)
        origin = getattr(found, ORIGIN, None) or {}
        check_origin(origin, describe_origin(made, spaces, task.action_repeat))
        arrays = {name: found[name] for name in _used(found)}
        for name in arrays.keys() & {"observation", "next_observation"}:
            arrays[name] = in_order(arrays[name], origin, spaces)
        floats = max(map(np.size, arrays.values()), default=0) * spaces.history
        _check_size(0, 8 * floats, config)  # bytes become floats, and a history widens them
        is_ours = "actions" in origin and "episode" in arrays
        rows = from_arrays(arrays, spaces, limit, can_terminate(rule), is_ours, config.data_layout)
        _check_size(rows.rows, 0, config)
    except InputError as error:
        raise InputError(f"Cannot use the data in {config.data}: {error}") from None
    return rows


def digest(rows: Batch) -> str:
    """Equal for equal rows, wherever and however they were kept."""
    found = hashlib.sha256()
    for column in rows:
        found.update(column.numpy().tobytes())
    return found.hexdigest()[:16]


def is_at_hand(source: str) -> bool:
    if source.startswith(MINARI):
        return minari_sets.exists(source.removeprefix(MINARI))
    return isinstance(source, Given) or Path(source).expanduser().exists()


def _read(config: Config, spaces: Spaces) -> Mapping[str, Any]:
    source, path = config.data, Path(config.data).expanduser()
    if source == ARRAYS:
        given: Mapping[str, Any] = import_object(source)
        return given
    if source.startswith(MINARI):
        dataset = minari_sets.open_dataset(source.removeprefix(MINARI))
        row = 4 * (2 * spaces.observation_size + 2 * spaces.action_size)
        _check_size(dataset.total_steps, dataset.total_steps * row, config)
        return minari_sets.read(dataset)
    if path.is_dir():
        return SavedRun(Run(path)).transitions()
    return _from_npz(path, config)


def _used(names: Mapping[str, Any]) -> list[str]:
    if others := [str(name) for name in names if not proper_name(str(name)) and name != ORIGIN]:
        log.warning("These arrays of the data are not used: %s.", ", ".join(others[:20]))
    return [name for name in names if proper_name(str(name))]


def _check_size(rows: int, size: int, config: Config) -> None:
    if (needed := size * (BUFFER_COPIES + 1)) > available_bytes():
        raise InputError(
            f"it needs about {needed / 1e9:,.0f} GB of memory, and there are "
            f"{available_bytes() / 1e9:,.0f} GB."
        )
    if rows > config.real.capacity:
        raise InputError(f"its {rows:,} rows pass real.capacity ({config.real.capacity:,}).")


def _from_npz(path: Path, config: Config) -> Transitions:
    """The sizes are read from the arrays' headers, before any of their contents."""
    try:
        with zipfile.ZipFile(path) as archive:
            headers = dict(_headers(archive))
        has_origin, headers = ORIGIN in headers, {name: headers[name] for name in _used(headers)}
        for name, (_, dtype) in headers.items():
            if dtype.hasobject:
                raise InputError(f"{name} is a pickled array, which is never loaded.")
        sizes = (np.prod(shape, dtype=float) * kind.itemsize for shape, kind in headers.values())
        rows = max((shape[0] for shape, _ in headers.values() if shape), default=0)
        _check_size(rows, sum(sizes), config)
        with np.load(path, allow_pickle=False) as file:
            arrays = Transitions({name: file[name] for name in headers})
            arrays.origin = dict(json.loads(str(file[ORIGIN]))) if has_origin else None
        return arrays
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        expected = "Give a run folder, a .npz, or minari:DATASET_ID."
        raise InputError(f"{describe(error)}. {expected}") from error


def _headers(archive: zipfile.ZipFile) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for member in (name for name in archive.namelist() if name.endswith(".npy")):
        with archive.open(member) as file:
            is_first = np.lib.format.read_magic(file) == (1, 0)
            read = getattr(np.lib.format, f"read_array_header_{1 if is_first else 2}_0")
            shape, _, dtype = read(file)
        yield member.removesuffix(".npy"), (shape, dtype)
