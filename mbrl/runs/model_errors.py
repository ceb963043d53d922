"""Comparing models on the same data, without an agent."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import pandas as pd
import torch

from mbrl.config.references import ARRAYS, Given
from mbrl.config.resolve import normalize
from mbrl.control.assembly import choose_device, make_env
from mbrl.data import RealBuffer
from mbrl.data.seeds import make_generator, seeded_globals
from mbrl.dynamics.base import require_observations
from mbrl.dynamics.open_loop import errors_by_horizon, spread_of
from mbrl.dynamics.states import with_states
from mbrl.errors import InputError
from mbrl.process_state import process_settings
from mbrl.runs.given_data import read_data
from mbrl.runs.setup import configure
from mbrl.tasks.history import without_history
from mbrl.tasks.identity import identify
from mbrl.tasks.source import TaskSource

HELD_OUT, MIN_ROWS = 0.2, 50


@process_settings()
def model_errors(
    task: str | Callable[..., Any],
    data: Any,
    model: type | str | None = None,
    *,
    horizon: int = 20,
    fits: int = 10,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Fits a model to the first four fifths of the data, and replays the rest's actions in it.

    Each of the `fits` is a round's. For each horizon it gives the root mean squared
    `observation_error` and `reward_error`, in the data's deviations.
    """
    if not all(isinstance(count, int) and 1 <= count <= 10_000 for count in (horizon, fits)):
        raise InputError("horizon and fits must be whole numbers from 1 to 10,000.")
    data = Given(data, ARRAYS) if isinstance(data, Mapping) else data
    given: dict[str, Any] = {"task.id": task, "data": data}
    given |= {"seed": seed} | ({"model.kind": model} if model else {})
    config = configure(normalize(settings or {}) | given)
    device = choose_device(config.device)
    source = TaskSource(config.task, device)
    with seeded_globals(seed, "model errors"), closing(source.make(seed)) as made:
        if made.spaces.images:
            raise InputError("model_errors compares vectors, and this task shows images.")
        identity = identify(source, made, config.eval.max_steps)
        rows = read_data(config, made.spaces, identity, source.rule(made)).to(device)
        if rows.rows < MIN_ROWS:
            raise InputError(f"The data has {rows.rows} rows, and at least {MIN_ROWS} are needed.")
        env, _ = make_env(config, source, made, device)
        require_observations(env.model, "Comparing models")
        cut = round(rows.rows * (1 - HELD_OUT))
        seen, unseen = (RealBuffer(rows.rows, device) for _ in range(2))
        seen.add(rows.select(slice(cut)))
        unseen.add(rows.select(slice(cut, None)))
        for _ in range(fits):
            env.model.fit(seen.data, seen)
        with torch.no_grad():
            real = with_states(env.model, unseen, unseen.newest_slots(len(unseen)))
            spread = spread_of(without_history(made.spaces, rows.observation), rows.reward)
            truth = without_history(made.spaces, unseen.data.next_observation)
            generator = make_generator(seed, "errors", device)
            of_observation, of_reward = errors_by_horizon(
                env, real, truth, spread, horizon, generator
            )
    columns = {"observation_error": of_observation.tolist(), "reward_error": of_reward.tolist()}
    return pd.DataFrame({"horizon": range(1, len(of_reward) + 1), **columns})
