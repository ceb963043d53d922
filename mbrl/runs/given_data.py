"""Reading the transitions that `--data` names: a run folder, a .npz, or a Minari dataset."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mbrl.config import Config
from mbrl.data import Batch
from mbrl.errors import InputError, describe, import_extra
from mbrl.runs.memory import BUFFER_COPIES, available_bytes
from mbrl.store.folder import Run
from mbrl.store.saved import SavedRun
from mbrl.tasks.actions import side_by_side
from mbrl.tasks.spaces import Array, Spaces
from mbrl.tasks.transitions import from_arrays, proper_name

MINARI = "minari:"


def read_data(config: Config, spaces: Spaces) -> Batch:
    source, path = config.data, Path(config.data).expanduser()
    try:
        if source.startswith(MINARI):
            arrays = _from_minari(source.removeprefix(MINARI), config, spaces)
        elif path.is_dir():
            arrays = _from_run(Run(path), config)
        else:
            arrays = _from_npz(path, config)
        rows = from_arrays(arrays, spaces)
        _check_size(rows.rows, 0, config)
    except InputError as error:
        raise InputError(f"Cannot use the data in {source}: {error}") from None
    return rows


def _check_size(rows: int, size: int, config: Config) -> None:
    if (needed := size * (BUFFER_COPIES + 1)) > available_bytes():
        raise InputError(
            f"it needs about {needed / 1e9:,.0f} GB of memory, and there are "
            f"{available_bytes() / 1e9:,.0f} GB."
        )
    if rows > config.real.capacity:
        raise InputError(f"its {rows:,} rows pass real.capacity ({config.real.capacity:,}).")


def _from_run(run: Run, config: Config) -> dict[str, Array]:
    saved = SavedRun(run, imports=False)
    if (theirs := saved.config.task.action_repeat) != config.task.action_repeat:
        raise InputError(f"its task.action_repeat is {theirs}, not {config.task.action_repeat}.")
    return saved.transitions()


def _from_npz(path: Path, config: Config) -> dict[str, Array]:
    """The sizes are read from the arrays' headers, before any of their contents."""
    try:
        with zipfile.ZipFile(path) as archive:
            headers = dict(_headers(archive))
        for name, (_, dtype) in headers.items():
            if dtype.hasobject:
                raise InputError(f"{name} is a pickled array, which is never loaded.")
        sizes = (np.prod(shape, dtype=float) * kind.itemsize for shape, kind in headers.values())
        _check_size(0, sum(sizes), config)
        with np.load(path, allow_pickle=False) as file:
            return {name: file[name] for name in headers}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        expected = "Give a run folder, a .npz, or minari:DATASET_ID."
        raise InputError(f"{describe(error)}. {expected}") from error


def _headers(archive: zipfile.ZipFile) -> Iterator[tuple[str, tuple[Any, Any]]]:
    for member in archive.namelist():
        if proper_name(name := member.removesuffix(".npy")):
            with archive.open(member) as file:
                is_first = np.lib.format.read_magic(file) == (1, 0)
                read = getattr(np.lib.format, f"read_array_header_{1 if is_first else 2}_0")
                shape, _, dtype = read(file)
            yield name, (shape, dtype)


def _from_minari(name: str, config: Config, spaces: Spaces) -> dict[str, Array]:
    minari = import_extra("minari", "minari")
    try:
        dataset = minari.load_dataset(name)
    except (OSError, ValueError) as error:
        raise InputError(describe(error)) from error
    row = 4 * (2 * spaces.observation_size + 2 * spaces.action_size)
    _check_size(dataset.total_steps, dataset.total_steps * row, config)
    episodes = []
    for number, episode in enumerate(dataset.iterate_episodes()):
        seen = _side_by_side(episode.observations, spaces)
        columns = {
            "observation": seen[:-1],
            "next_observation": seen[1:],
            "action": side_by_side(spaces.action_form, episode.actions, len(episode.rewards)),
        }
        columns |= {"reward": episode.rewards, "episode": np.full(len(episode.rewards), number)}
        episodes.append(
            columns | {"terminated": episode.terminations, "truncated": episode.truncations}
        )
    if not episodes:
        raise InputError("it has no rows.")
    return {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}


def _side_by_side(observations: Any, spaces: Spaces) -> Any:
    if not isinstance(observations, Mapping):
        return observations
    try:
        return np.concatenate([x.reshape(len(x), -1) for x in spaces.parts(observations)], 1)
    except (KeyError, AttributeError):
        raise InputError(f"its observations have other keys: {', '.join(observations)}.") from None
