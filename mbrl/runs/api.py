"""Training from Python. Imports no torch until there is something to train."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from mbrl.config import Config
from mbrl.config.methods import FOR_IMAGES
from mbrl.config.references import ARRAYS, Given
from mbrl.config.resolve import changed, chosen_settings, given_again, normalize
from mbrl.config.trust import named_code, names_in, remember, require_trust
from mbrl.errors import InputError, NeedsState
from mbrl.runs.own_code import check_code
from mbrl.runs.setup import Request, by_key, configure, default_folder, settle
from mbrl.store.folder import Run, is_a_runs_file, settings_in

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
    overwrite: bool = False,
    accept_edits: bool = False,
    trust: bool = False,
) -> Run:
    """Trains on a Gymnasium id, or on what a factory returns. Repeating the call resumes.

    `settings` are keyed like the flags, such as `{"model.members": 7}`, and `config` is a TOML
    file. `reward` and `termination` map batches of (state, action, next state) tensors to [rows].
    `model`, `policy`, `learner` and `schedule` are classes of your own. Each callback is called
    with (training, row) after a round; it may add to the row, and ends the run by returning True.
    `data` is transitions to start with, by their place or as a dict of arrays, and `init_from` a
    run whose model and agent to start from. `overwrite` starts the folder's run anew, and
    `accept_edits` goes on with it although your classes have changed. With `trust`, code that a
    run folder names is imported even if you have never trained with it.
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
    given = normalize(settings or {}) | given
    chosen = chosen_settings(given, Path(config) if config else None, settings_in)
    if config and is_a_runs_file(Path(config)) and not trust:
        require_trust(names_in(chosen) - names_in(normalize(given)), Path(config))
    if isinstance(chosen.get("method"), Given):  # a learner's class, on real data alone
        chosen |= {"learner.kind": chosen["method"], "method": str(chosen["method"])}
    elif learner is not None and "method" not in chosen:
        chosen["method"] = f"dyna-{chosen['learner.kind']}"
    is_open = not chosen.keys() & {"method", "model.kind"}  # the task may then choose
    if is_open and out is not None and not overwrite and _shows_images(Run(out)):
        chosen["method"] = FOR_IMAGES
    request = Request(_listed(callbacks), quiet, True, overwrite, accept_edits)
    try:
        return _train(chosen, out, request, trust)
    except NeedsState:  # which shows only once the task is made
        if not is_open:
            raise
    return _train(chosen | {"method": FOR_IMAGES}, out, request, trust)


def _shows_images(run: Run) -> bool:
    return run.info_file.exists() and bool(run.info.get("made", {}).get("images"))


def _train(chosen: dict[str, Any], out: AnyPath | None, request: Request, trust: bool) -> Run:
    wanted = configure(chosen)
    run = Run(default_folder(wanted) if out is None else out)
    if not trust:
        remember(wanted)
    if request.overwrite and run.info_file.exists():
        _check_replaceable(run, wanted)
        return _finish(run, wanted, request)
    settled = settle(run, wanted, chosen, trust=trust)
    if run.is_complete:
        from mbrl.runs.session import check_task

        check_task(run, settled)
        check_code(run, settled, request.accept_edits)
        return _already(run, request.quiet)
    return _finish(run, settled, request)


def _check_replaceable(run: Run, config: Config) -> None:
    run.info  # noqa: B018  # another program's run.json is refused
    for name, source in (("data", config.data), ("init_from", config.init_from)):
        if source and Path(source).expanduser().resolve() == run.path.resolve():
            raise InputError(f"--overwrite would remove {source}, which --{name} reads.")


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
    accept_edits: bool = False,
    trust: bool = False,
) -> Run:
    """Continues a run, also one that a callback stopped, up to a new total of `steps` if given.

    Any factory, function, class or callback that `train` was given must be given again.
    `accept_edits` and `trust` are as in `train`.
    """
    run = Run(path)
    old, named = run.config, {"steps": steps, "device": device, "threads": threads}
    changes = normalize({key: value for key, value in named.items() if value is not None})
    objects = by_key(task=task, reward=reward, termination=termination)
    objects |= by_key(model=model, policy=policy, learner=learner, schedule=schedule)
    config = changed(old, changes | given_again(old, objects))
    if not config.clock_steps:
        raise InputError("Bad value 0 for steps: only a run with offline rounds can take none.")
    if not trust:
        require_trust(named_code(config), run.path)
    if run.is_complete and run.status == "complete" and config.steps == old.steps:
        check_code(run, config, accept_edits)
        return _already(run, quiet)
    return _finish(run, config, Request(_listed(callbacks), quiet, False, False, accept_edits))


def _already(run: Run, quiet: bool) -> Run:
    if not quiet:
        going_on = " `mbrl resume` goes on with it." * (run.status == "stopped")
        print(f"{run.path} is already {run.status}.{going_on}")
    return run


def _listed(callbacks: Iterable[Function]) -> list[Function]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions of (training, row).")
    return listed


def _finish(run: Run, config: Config, request: Request) -> Run:
    from mbrl.runs.session import run_to_end

    run_to_end(run, config, request)
    return run
