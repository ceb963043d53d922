"""Tidy frames from run folders, other programs' logs and W&B projects."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from mbrl.analysis.labels import Record, labels
from mbrl.analysis.logs.columns import SUCCESS, Choice, matching, not_found, plain, tidy
from mbrl.analysis.logs.curves import Log
from mbrl.analysis.logs.naming import task_key
from mbrl.analysis.logs.units import convert_steps
from mbrl.analysis.measures import RUN
from mbrl.analysis.sources import Source, gather
from mbrl.errors import InputError, unknown

log = logging.getLogger("mbrl")
CURVE = [*RUN, "real_steps", "return", "cpu_seconds", "status"]
SOMETIMES = ("offline_rounds", "sd", "seeds")
Sources = Source | Iterable[Source]
Wanted = bool | str | Iterable[str]
Runs = dict[tuple[str, str, int], Record]


class Loaded(NamedTuple):
    curves: pd.DataFrame
    metrics: pd.DataFrame
    sources: pd.DataFrame


def load_curves(
    *sources: Sources, x: str | None = None, y: str | None = None, settings: Wanted = False
) -> pd.DataFrame:
    """One row per evaluation: task, method, seed, real_steps, return, cpu_seconds and status.

    A source is a folder with runs or logs below it, a log, or "wandb:ENTITY/PROJECT". `x` and `y`
    name the columns or tags to take for the steps and the return. Where runs differ in task
    arguments or settings, their `task` or `method` says so, and `settings` adds those that it names
    as columns, or with True all. Published means have no seed, and the further columns `sd` and
    `seeds`; offline runs have `offline_rounds`.
    """
    return load(*sources, x=x, y=y, settings=settings).curves


def load_metrics(*sources: Sources, settings: Wanted = False) -> pd.DataFrame:
    """One row per round: task, method, seed, status, and a column for every logged value."""
    return load(*sources, settings=settings).metrics


def load_sources(*sources: Sources, x: str | None = None, y: str | None = None) -> pd.DataFrame:
    """Which file became which task, method and seed, from which columns; and what was skipped."""
    return load(*sources, x=x, y=y).sources


def load(
    *sources: Sources, x: str | None = None, y: str | None = None, settings: Wanted = False
) -> Loaded:
    listed = [
        source
        for given in sources
        for source in ([given] if isinstance(given, str | os.PathLike) else given)
    ]
    choice = Choice.of(x, y)
    records, logs, skipped = gather(listed, choice)
    runs = _distinct(records)
    metrics, tables = _metrics(runs), []
    described = [dict(zip(RUN, key, strict=True), source=run.source) for key, run in runs.items()]
    if runs:  # beside other programs' logs, a name that ours lack is meant for those
        own_x, own_y = (matching(metrics, [], name)[:1] for name in choice[:2])
        for name, found in ((choice.x, own_x), (y, own_y)):
            if name and not found and (not logs or plain(name) in SUCCESS):
                raise not_found("The runs' log", f"metric named {name}", metrics.columns[4:])
        how = {"x": [*own_x, "real_steps"][0], "y": [*own_y, "eval/return"][0]}
        tables.append(_evaluations(metrics, **how))
        if own_x and not logs:
            tables[0]["real_steps"] = tables[0]["real_steps"] * choice.repeat + choice.warm_up
        described = [row | how for row in described]
    taken, spellings = defaultdict[tuple[str, str], set[int]](set), {}
    for task, method, seed in runs:
        taken[task, method].add(seed)
        spellings[task_key(task)] = task
    for each in sorted(logs, key=lambda each: "seed" not in {*each.table, *each.names}):
        convert_steps(each, choice)
        tables.append(_named(each, spellings, taken, described))
    _check_one_measure(described)
    described += [{"source": str(file), "note": f"skipped: {why}"} for file, why in skipped.items()]

    curves = pd.concat(tables, ignore_index=True).astype({"seed": "Int64"})
    if (curves["real_steps"] % 1 == 0).all():
        curves = curves.astype({"real_steps": int})
    curves = curves.reindex(columns=[*CURVE, *(name for name in SOMETIMES if name in curves)])
    curves = curves.sort_values([*RUN, "real_steps"], ignore_index=True)
    table = pd.DataFrame(described, columns=["source", *RUN, "x", "y", "note"], dtype=object)
    if settings:
        columns = _settings(runs, settings)
        curves, metrics = (each.merge(columns, "left", RUN) for each in (curves, metrics))
    return Loaded(curves, metrics, table.where(table.notna(), "").astype(str))


def renamed(loaded: Loaded, names: Mapping[str, str]) -> Loaded:
    """With new names for methods or tasks. Two that get one name are pooled."""
    known = {*loaded.curves["task"], *loaded.curves["method"]}
    for name in names.keys() - known:
        raise unknown("method or task", name, sorted(known))
    replacements = {"task": dict(names), "method": dict(names)}
    runs = loaded.curves[RUN].drop_duplicates().replace(replacements)
    if (twice := runs[runs.duplicated()]).size:
        task, method, seed = twice.iloc[0]
        raise InputError(f"The new names give {method} on {task} two runs of seed {seed}.")
    return Loaded(*(frame.replace(replacements) for frame in loaded))


def _distinct(records: list[Record]) -> Runs:
    kept: Runs = {}
    for (task, method), record in zip(labels(records), records, strict=True):
        key = (task, method, record.settings["seed"])
        if other := kept.get(key):  # counting it twice would narrow every interval
            log.warning("%s and %s are one run; the longer is used.", other.source, record.source)
            record = max(other, record, key=lambda either: len(either.rows))
        kept[key] = record
    return kept


def _settings(runs: Runs, wanted: Wanted) -> pd.DataFrame:
    table = pd.DataFrame([run.settings for run in runs.values()])
    table = table.map(lambda value: tuple(value) if isinstance(value, list) else value)
    if not isinstance(wanted, bool):
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for name in (name for name in names if name not in table):
            raise unknown("setting", name, table.columns)
        table = table[names]
    return pd.DataFrame(list(runs), columns=RUN).join(table.drop(columns=RUN, errors="ignore"))


def _check_one_measure(described: list[dict[str, Any]]) -> None:
    first: dict[str, dict[str, Any]] = {}
    for row in described:
        other = first.setdefault(row["task"], row)
        if (plain(row["y"]) in SUCCESS) != (plain(other["y"]) in SUCCESS):
            raise InputError(
                f"On {row['task']}, {other['source']} gives {other['y']} and {row['source']} gives "
                f"{row['y']}, which cannot be compared. Choose one with --y."
            )


def _metrics(runs: Runs) -> pd.DataFrame:
    rows = [
        {"task": task, "method": method, "seed": seed, "status": record.status, **row}
        for (task, method, seed), record in runs.items()
        for row in record.rows or [{"real_steps": 0}]
    ]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*RUN, "status", "real_steps"])
    return frame.astype({name: float for name in frame if "/" in name})


def _evaluations(metrics: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    """A run that never reached an evaluation keeps one row, without a return."""
    chosen = {"real_steps": x, "return": y, "cpu_seconds": "time/cpu_seconds"}
    curves = metrics[[*RUN, "status", *(name for name in SOMETIMES[:1] if name in metrics)]]
    curves = curves.assign(**{role: metrics.get(name, math.nan) for role, name in chosen.items()})
    curves = curves.fillna({"real_steps": 0})
    has_any = curves["return"].notna().groupby([curves[key] for key in RUN]).transform("any")
    return curves[curves["return"].notna() | ~(has_any | curves.duplicated(RUN))]


def _named(
    found: Log,
    spellings: dict[str, str],
    taken: dict[tuple[str, str], set[int]],
    described: list[dict[str, Any]],
) -> pd.DataFrame:
    """A log whose seed is unknown, or only guessed and taken, gets the next free one."""
    table, names = found.table, {"status": "complete"} | found.names
    is_stated = "seed" in table or "seeds" in table
    table = table.assign(**{role: name for role, name in names.items() if role not in table})
    tasks = {
        name: spellings.setdefault(task_key(tidy(name)), name) for name in table["task"].unique()
    }
    table = table.assign(task=table["task"].map(tasks), method=table["method"].map(tidy))
    if "seeds" in table and "seed" not in found.table:
        table["seed"] = math.nan
    pairs = [*dict.fromkeys(zip(table["task"], table["method"], strict=True))]
    if not is_stated:
        seed = int(names.get("seed", max(len(taken[pair]) for pair in pairs)))
        while any(seed in taken[pair] for pair in pairs):
            seed += 1
        table["seed"] = seed

    seeds: dict[tuple[str, str], list[int]] = {pair: [] for pair in pairs}
    for task, method, seed in dict.fromkeys(zip(*(table[key] for key in RUN), strict=True)):
        if seed in taken[task, method]:
            raise InputError(
                f"{found.source} repeats seed {seed:g} of {method} on {task}. Give the files a "
                "task or method column, or folders that tell them apart."
            )
        if not math.isnan(seed):
            taken[task, method].add(int(seed))
            seeds[task, method].append(int(seed))
    how = {"source": str(found.source), "x": found.x, "y": found.y, "note": "; ".join(found.notes)}
    for (task, method), own in seeds.items():
        described.append(how | {"task": task, "method": method, "seed": ", ".join(map(str, own))})
    return table
