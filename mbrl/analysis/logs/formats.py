"""The kinds of file that other programs log to, and which files are one run."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from mbrl.analysis.logs.columns import METHODS, STEPS, TASKS, Choice, NotACurve, matching
from mbrl.analysis.logs.curves import RESTARTS, TRAINING, Log, from_table
from mbrl.analysis.logs.delimited import read_table
from mbrl.errors import InputError, describe, import_extra

MAX_BYTES = 250_000_000
SUFFIXES = (".csv", ".tsv", ".jsonl")
# A program gives these names to the files of one run, so their folder stands for it.
OF_A_RUN = re.compile(
    r"(\d+\.)?monitor\.csv|progress\.(csv|txt)|evaluations\.npz|(eval|train)\.csv"
    r"|(metrics|scores)\.jsonl|.*tfevents.*"
)


def is_log(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or bool(OF_A_RUN.fullmatch(path.name))


def read_logs(files: list[Path], choice: Choice, skipped: dict[Path, str] | None) -> list[Log]:
    """One for each run or table. With `skipped`, a file that holds no curve is put there."""
    for file in files:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is over {MAX_BYTES // 10**6} MB, the limit for a log.")
    runs: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        runs[file.parent if OF_A_RUN.fullmatch(file.name) else file].append(file)
    return [each for own in runs.values() for each in _read_run(own, choice, skipped)]


def _read_run(files: list[Path], choice: Choice, skipped: dict[Path, str] | None) -> list[Log]:
    events = [file for file in files if "tfevents" in file.name]
    logs: list[Log] = []
    monitors: list[Log] = []
    for file in [file for file in files if file not in events] + events[:1]:
        try:
            found = _read_events(events, choice) if file in events else _read_file(file, choice)
            (monitors if "time" in found.table else logs).append(found)
        except InputError as error:  # a run's other files may hold what this one lacks
            is_stray = isinstance(error, NotACurve) or "no rows" in str(error)
            if skipped is None or not is_stray:
                raise
            skipped[file] = str(error)
    runs = [_merged(workers) for workers in _side_by_side(monitors)]
    if len(runs) > 1 or not logs + runs:
        return logs + runs
    *others, best = sorted(logs + runs, key=lambda each: each.preference)
    for other in others:
        best.names = other.names | best.names
        best.notes.append(f"preferred to {Path(other.source).name}")
    return [best]


def _read_file(path: Path, choice: Choice) -> Log:
    if path.suffix == ".npz":
        return from_table(path, _evaluations(path), choice, is_log=True)
    if path.suffix.lower() == ".jsonl":
        return from_table(path, _json_lines(path), choice, is_log=True)
    table, title = read_table(path, choice)
    if matching(table, STEPS, choice.x) or not (lengths := matching(table, ["l"])):
        return from_table(path, table, choice, is_log=False)
    # Stable-Baselines3's monitor: an episode's return, length and end, below a comment.
    if times := matching(table, ["t"]):  # without its time, an equal row is another episode
        table = table[~table.duplicated() | table[times[0]].isna()]
    found = from_table(path, table.assign(steps=table[lengths[0]].cumsum()), choice, is_log=False)
    start, task = (re.search(rf'{key}"+: *"*([^",}}]+)', title) for key in ("t_start", "env_id"))
    began = float(start[1]) if start and re.fullmatch(r"[\d.]+", start[1]) else 0.0
    ends = table[times[0]] if times else table.index.to_series()
    found.table = found.table.assign(
        length=table[lengths[0]], time=began + ends.ffill().fillna(0), began=began
    )
    found.x, found.notes = f"the sum of {lengths[0]}", [TRAINING]
    found.names = {"task": task[1]} if task and task[1] not in ("None", "null") else {}
    return found


def _side_by_side(monitors: list[Log]) -> Iterator[list[Log]]:
    """Monitors that ran at the same time are the workers of one run."""
    workers: list[Log] = []
    for monitor in sorted(monitors, key=lambda each: each.table["began"].iloc[0]):
        if workers and monitor.table["began"].iloc[0] > workers[0].table["time"].max():
            yield workers
            workers = []
        workers.append(monitor)
    yield from filter(None, [workers])


def _merged(workers: list[Log]) -> Log:
    first = workers[0]
    table = pd.concat(each.table for each in workers).sort_values("time", kind="stable")
    first.table = table[["return"]].assign(real_steps=table["length"].cumsum())
    first.notes += [f"{len(workers)} workers' files, merged by time"] * (len(workers) > 1)
    return first


def _evaluations(path: Path) -> pd.DataFrame:
    try:
        with np.load(path, allow_pickle=False) as file:
            steps, names = file["timesteps"], {"results": "mean_reward", "successes": "success"}
            kept = ["results", *{"successes"} & set(file)]
            means = {
                f"eval/{names[key]}": file[key].reshape(len(steps), -1).mean(1) for key in kept
            }
    except (KeyError, ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise NotACurve(f"{path} holds no timesteps and results: {describe(error)}") from error
    return pd.DataFrame({"timesteps": steps, **means})


def _json_lines(path: Path) -> pd.DataFrame:
    rows, lines = {}, path.read_bytes().splitlines()
    for number, line in enumerate(lines, 1):
        try:
            rows[number] = dict(json.loads(line))
        except (ValueError, TypeError):
            if line.strip() and number < len(lines):  # the last may be half written
                raise NotACurve(f"{path}, line {number}: this is no JSON object.") from None
    return with_numbers(pd.DataFrame(list(rows.values()), index=list(rows)))


def with_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Its columns of numbers, in which other values are missing, and its runs' names."""
    names = table[matching(table, [*TASKS, *METHODS, "tag"])].dropna(axis=1)
    names = names[[name for name in names if np.isscalar(names[name].iloc[0])]]
    others = table.drop(columns=names.columns).map(lambda x: x if np.isscalar(x) else None)
    numbers = others.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")
    return pd.concat([numbers.astype(float), names.astype(str)], axis=1)


def _read_events(files: list[Path], choice: Choice) -> Log:
    """A restarted run has several event files, which are read in the order of their names."""
    import_extra("tensorboard", "tensorboard")
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    rows: list[tuple[str, int, float, int]] = []
    for number, file in enumerate(sorted(files)):
        for event in EventFileLoader(str(file)).Load():
            if event.session_log.status == event.session_log.START:  # a purge from that step on
                rows = [row for row in rows if row[1] < event.step]
            rows += [
                (value.tag, event.step, float(make_ndarray(value.tensor)), number)
                for value in event.summary.value
                if value.tensor.dtype in (1, 2) and not value.tensor.tensor_shape.dim  # one float
            ]
    table = pd.DataFrame(rows, columns=["tag", "step", "value", RESTARTS])
    return from_table(files[0], table, choice._replace(x=None), is_log=True)
