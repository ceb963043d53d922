"""Transitions as Minari datasets, and back."""

import json
import logging
import shutil
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from mbrl.config import Config
from mbrl.errors import InputError, describe, import_extra
from mbrl.tasks import forms
from mbrl.tasks.observations import batched, read_observations
from mbrl.tasks.origin import ORIGIN, Transitions
from mbrl.tasks.spaces import Spaces

log = logging.getLogger("mbrl")
MINARI = "minari:"


def _folder(name: str) -> Path:
    return Path(import_extra("minari", "minari").storage.get_dataset_path(name))


def exists(name: str) -> bool:
    return _folder(name).exists()


def open_dataset(name: str) -> Any:
    minari, data = import_extra("minari", "minari"), _folder(name) / "data"
    try:
        stated = data.exists() and minari.dataset.minari_storage.MinariStorage.read_raw_metadata(
            data
        )
        if stated and not {"observation_space", "action_space"} <= stated.keys():
            raise InputError(
                "its metadata lacks a space, so Minari would run the code that its entry_point "
                "names. Write the dataset again with its observation_space and action_space."
            )
        return minari.load_dataset(name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(describe(error)) from error


def read(dataset: Any) -> Transitions:
    spaces = Spaces(
        forms.read_form(dataset.observation_space), forms.read_form(dataset.action_space)
    )
    episodes = []
    for number, episode in enumerate(dataset.iterate_episodes()):
        try:
            episodes.append(
                _columns(episode, spaces) | {"episode": np.full(len(episode.rewards), number)}
            )
        except (InputError, ValueError) as error:
            log.warning("Episode %d of the data is left out: %s", number, error)
    if not episodes:
        raise InputError("it has no sound episode.")
    arrays = Transitions(
        {key: np.concatenate([each[key] for each in episodes]) for key in episodes[0]}
    )
    spec, metadata = dataset.env_spec, dataset.storage.metadata
    stated = {"task": spec and spec.id, "action_repeat": spec and 1}
    arrays.origin = json.loads(metadata[ORIGIN]) if ORIGIN in metadata else stated
    arrays.origin = arrays.origin | {"layout": list(spaces.layout.items())}
    return arrays


def _columns(episode: Any, spaces: Spaces) -> dict[str, Any]:
    seen, steps = read_observations(spaces, episode.observations).rows, len(episode.rewards)
    if len(seen) != steps + 1:
        raise ValueError(f"it has {len(seen)} observations for {steps} steps, not one more.")
    return {
        "observation": seen[:-1],
        "next_observation": seen[1:],
        "action": forms.side_by_side(spaces.action_form, episode.actions, steps),
        "reward": episode.rewards,
        "terminated": np.reshape(episode.terminations, steps),
        "truncated": np.reshape(episode.truncations, steps),
    }


def write(name: str, arrays: Transitions, spaces: Spaces, config: Config) -> None:
    """A refusal leaves the store as it was."""
    minari, folder = import_extra("minari", "minari"), _folder(name)
    new = [each for each in (folder, *folder.parents) if not each.exists()]
    if not spaces.has_shapes:
        spaces = replace(
            spaces, observation_form=forms.vector_form(spaces.observed_size), has_shapes=True
        )
    ends = np.flatnonzero(np.diff(arrays["episode"])) + 1
    episodes = [
        minari.data_collector.EpisodeBuffer(id=number, **_episode(arrays, rows, spaces))
        for number, rows in enumerate(np.split(np.arange(len(arrays["reward"])), ends))
    ]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="minari")  # about an author and a link to code
            minari.dataset.minari_dataset.parse_dataset_id(name)
            dataset = minari.create_dataset_from_buffers(
                name,
                episodes,
                env=_described_task(arrays, spaces, config),
                observation_space=spaces.observation_space,
                action_space=spaces.action_space(),
                jpeg_encoding=False,  # which would change the frames
                algorithm_name=config.name,
                description=f"The real steps of a dyna-mbrl run on {config.task.id}.",
            )
        dataset.storage.update_metadata({ORIGIN: json.dumps(arrays.origin)})
    except BaseException as error:
        if new:
            shutil.rmtree(new[-1], ignore_errors=True)
        if isinstance(error, ValueError | TypeError | NotImplementedError):
            raise InputError(
                f"Minari refused the dataset {name} (an id is NAME-v0): {error}"
            ) from error
        raise


def _episode(arrays: Mapping[str, Any], rows: Any, spaces: Spaces) -> dict[str, Any]:
    seen = np.vstack([arrays["observation"][rows], arrays["next_observation"][rows[-1]]])
    terminated = arrays["terminated"][rows]
    return {
        "observations": batched(spaces, seen),
        "actions": forms.assembled(
            spaces.action_form, arrays["action"][rows].reshape(len(rows), -1)
        ),
        "rewards": arrays["reward"][rows],
        "terminations": terminated,
        "truncations": (rows == rows[-1]) & ~terminated,  # also where the run ended first
    }


def _described_task(
    arrays: Transitions, spaces: Spaces, config: Config
) -> gym.Env[Any, Any] | None:
    """Stands for a task with an id, so that Minari records its spec without making it."""
    task, origin = config.task, arrays.origin or {}
    if origin.get("task") != (name := task.id.rpartition(":")[2]) or task.wrappers:
        return None
    spec = gym.registry.get(name)
    if spec is None or not isinstance(spec.entry_point, str):  # only its name can be written
        spec = gym.envs.registration.EnvSpec(name)
    env: gym.Env[Any, Any] = gym.Env()
    env.observation_space, env.action_space = spaces.observation_space, spaces.action_space()
    args = dict(task.args)
    limit = args.pop("max_episode_steps", spec.max_episode_steps)
    env.spec = replace(spec, kwargs=spec.kwargs | args, max_episode_steps=limit)
    return env
