"""Training from Python. Imports no torch until there is something to train."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from mbrl.config import Config
from mbrl.config.methods import FOR_IMAGES
from mbrl.config.references import ARRAYS, Given
from mbrl.config.resolve import changed, chosen_settings, given_again, normalize
from mbrl.errors import InputError, NeedsState
from mbrl.runs.setup import by_key, configure, default_folder, settle
from mbrl.store.folder import Run, settings_in

__all__ = ["Run", "resume", "train"]

AnyPath = str | os.PathLike[str]
Function = Callable[..., Any]


def train(
    task: str | Function | None,
    method: str | type | None = None,
    steps: int | str | None = None,
    seed: int | None = None,
    out: AnyPath | None = None,
    *,
    config: AnyPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    settings: Mapping[str, Any] | None = None,
    label: str | None = None,
    reward: Function | None = None,
    termination: Function | None = None,
    model: type | str | None = None,
    policy: type | str | None = None,
    learner: type | str | None = None,
    schedule: type | str | None = None,
    callbacks: Iterable[Function] = (),
    data: AnyPath | Mapping[str, Any] | None = None,
    init_from: AnyPath | None = None,
    quiet: bool = False,
) -> Run:
    """Trains on a Gymnasium id, or on what a factory returns. Repeating the call resumes.

    `settings` are keyed like the flags, such as `{"model.members": 7}`, and `config` is a TOML
    file. `reward` and `termination` map batches of (state, action, next state) tensors to [rows].
    `model`, `policy`, `learner` and `schedule` are classes of your own. Each callback is called
    with (training, row) after a round; it may add to the row, and ends the run by returning True.
    `data` is transitions to start with, by their place or as a dict of arrays, and `init_from` a
    run whose model and agent to start from.
    """
    if not (task is None or isinstance(task, str) or callable(task)):
        raise InputError("Pass a task's id, or a function that makes it: a run needs two copies.")
    named: dict[str, Any] = {
        "method": method,
        "steps": steps,
        "seed": seed,
        "device": device,
        "threads": threads,
    }
    data = Given(data, ARRAYS) if isinstance(data, Mapping) else data
    named |= {"label": label, "data": data, "init_from": init_from}
    named |= by_key(task=task, reward=reward, termination=termination)
    named |= by_key(model=model, policy=policy, learner=learner, schedule=schedule)
    given = {key: value for key, value in named.items() if value is not None}
    chosen = chosen_settings(
        normalize(settings or {}) | given, Path(config) if config else None, settings_in
    )
    if isinstance(chosen.get("method"), Given):  # a learner's class, on real data alone
        chosen |= {"learner.kind": chosen["method"], "method": str(chosen["method"])}
    elif learner is not None and "method" not in chosen:
        chosen["method"] = f"dyna-{chosen['learner.kind']}"
    is_open = not chosen.keys() & {"method", "model.kind"}  # the task may then choose
    if is_open and out is not None and _shows_images(Run(out)):
        chosen["method"] = FOR_IMAGES
    try:
        return _train(chosen, out, callbacks, quiet)
    except NeedsState:  # which shows only once the task is made
        if not is_open:
            raise
    return _train(chosen | {"method": FOR_IMAGES}, out, callbacks, quiet)


def _shows_images(run: Run) -> bool:
    return run.info_file.exists() and bool(run.info.get("made", {}).get("images"))


def _train(
    chosen: dict[str, Any], out: AnyPath | None, callbacks: Iterable[Function], quiet: bool
) -> Run:
    wanted = configure(chosen)
    run = Run(default_folder(wanted) if out is None else out)
    settled = settle(run, wanted, chosen)
    if run.is_complete:
        from mbrl.runs.session import check_task

        check_task(run, settled)
        return _already(run, quiet)
    return _finish(run, settled, callbacks, quiet, is_asked_anew=True)


def resume(
    path: AnyPath,
    steps: int | str | None = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    quiet: bool = False,
    task: Function | None = None,
    reward: Function | None = None,
    termination: Function | None = None,
    model: type | None = None,
    policy: type | None = None,
    learner: type | None = None,
    schedule: type | None = None,
    callbacks: Iterable[Function] = (),
) -> Run:
    """Continues a run, also one that a callback stopped, up to a new total of `steps` if given.

    Any factory, function, class or callback that `train` was given must be given again.
    """
    run = Run(path)
    old, named = run.config, {"steps": steps, "device": device, "threads": threads}
    changes = normalize({key: value for key, value in named.items() if value is not None})
    objects = by_key(task=task, reward=reward, termination=termination)
    objects |= by_key(model=model, policy=policy, learner=learner, schedule=schedule)
    config = changed(old, changes | given_again(old, objects))
    if not config.clock_steps:
        raise InputError("Bad value 0 for steps: only a run with offline rounds can take none.")
    if run.is_complete and run.status == "complete" and config.steps == old.steps:
        return _already(run, quiet)
    return _finish(run, config, callbacks, quiet, is_asked_anew=False)


def _already(run: Run, quiet: bool) -> Run:
    if not quiet:
        going_on = " `mbrl resume` goes on with it." * (run.status == "stopped")
        print(f"{run.path} is already {run.status}.{going_on}")
    return run


def _finish(
    run: Run, config: Config, callbacks: Iterable[Function], quiet: bool, is_asked_anew: bool
) -> Run:
    from mbrl.runs.session import run_to_end

    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions of (training, row).")
    run_to_end(run, config, listed, quiet, is_asked_anew)
    return run
