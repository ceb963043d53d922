"""Using W&B's client as a guest: what the caller has set up or opened stays as it is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 10


@contextmanager
def client(folder: Path | None = None) -> Iterator[Any]:
    """Yields the client's own state, whose `settings` hold W&B's variables and settings files.

    One that is started here has its error reporting off and its files in the folder, and is
    stopped afterwards unless a run is still open.
    """
    wanted = {"WANDB_ERROR_REPORTING": "false"}
    if folder is not None:
        wanted |= dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_DATA_DIR"), str(folder.resolve()))
    with _environment(wanted):
        import wandb

    is_ours = "WANDB_SERVICE" not in os.environ  # which names a client that is running
    with _environment(wanted if is_ours else {}):
        state = wandb.setup()
        try:
            yield state
        finally:
            if is_ours and state.most_recent_active_run is None:
                wandb.teardown()


def forced_mode(state: Any) -> str | None:
    """ "disabled" or "offline", where W&B's own settings say so."""
    modes = (os.environ.get("WANDB_MODE", "").lower(), state.settings.mode)
    if "disabled" in modes:
        return "disabled"
    return "offline" if {"offline", "dryrun"} & set(modes) else None


@contextmanager
def outside_the_sweep(state: Any) -> Iterator[None]:
    """Under a sweep's agent, W&B would ignore a new run's id and give it the agent's run."""
    names = ("sweep_id", "sweep_param_path", "run_id")
    before = {name: getattr(state.settings, name) for name in names}
    try:
        for name in names:
            setattr(state.settings, name, None)
        yield
    finally:
        for name, value in before.items():
            setattr(state.settings, name, value)


@contextmanager
def connected_api() -> Iterator[Any]:
    with client():
        import wandb

        yield wandb.Api(timeout=30)


@contextmanager
def _environment(defaults: dict[str, str]) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
