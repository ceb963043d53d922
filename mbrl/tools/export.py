"""`mbrl export`: a run's real transitions, as a .npz or a Minari dataset."""

import io
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np

from mbrl.errors import InputError, import_extra
from mbrl.runs.given_data import MINARI
from mbrl.store.folder import Run, write_atomically
from mbrl.store.saved import SavedRun
from mbrl.tasks.actions import assembled
from mbrl.tasks.spaces import Array


def export(run: Run, out: str) -> str:
    """Never overwrites. Returns a line that says what was written."""
    saved, path = SavedRun(run, imports=False), Path(out).expanduser()
    if out.startswith(MINARI):
        arrays = saved.transitions()
        _to_minari(arrays, out.removeprefix(MINARI), saved)
    elif path.suffix.lower() != ".npz":
        raise InputError(f"--out must be a FILE.npz or minari:DATASET_ID, not {out}.")
    elif path.exists():
        raise InputError(f"{path} exists, and would be overwritten. Choose another --out.")
    else:
        arrays, data = saved.transitions(), io.BytesIO()
        np.savez_compressed(data, allow_pickle=False, **arrays)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data.getbuffer())
    return (
        f"Wrote {len(arrays['reward']):,} rows of {arrays['episode'][-1] + 1:,} episodes to {out}"
    )


def _to_minari(arrays: dict[str, Array], name: str, saved: SavedRun) -> None:
    minari, spaces = import_extra("minari", "minari"), saved.spaces
    ends = np.flatnonzero(np.diff(arrays["episode"])) + 1
    episodes = [
        minari.data_collector.EpisodeBuffer(
            id=number,
            observations=np.vstack(
                [arrays["observation"][rows], arrays["next_observation"][rows[-1]]]
            ),
            actions=assembled(spaces.action_form, arrays["action"][rows].reshape(len(rows), -1)),
            rewards=arrays["reward"][rows],
            terminations=arrays["terminated"][rows],
            truncations=arrays["truncated"][rows],
        )
        for number, rows in enumerate(np.split(np.arange(len(arrays["reward"])), ends))
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="minari")  # about an author and a link to code
        try:
            minari.create_dataset_from_buffers(
                name,
                episodes,
                observation_space=gym.spaces.Box(-np.inf, np.inf, (spaces.observed_size,)),
                action_space=spaces.action_space(),
                algorithm_name=saved.config.name,
                description=f"The real steps of a dyna-mbrl run on {saved.config.task.id}.",
            )
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Minari refused the dataset {name} (an id is NAME-v0): {error}"
            ) from error
