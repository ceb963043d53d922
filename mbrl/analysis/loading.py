"""Tidy frames from run folders, W&B projects and CSV files."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mbrl.analysis.csv_curves import read_curves
from mbrl.analysis.labels import Record, labels
from mbrl.analysis.wandb_history import read_project
from mbrl.errors import InputError
from mbrl.runs.folder import Run, find_runs

log = logging.getLogger("mbrl")
Source = str | os.PathLike[str]
RUN = ["task", "method", "seed"]
CURVE = [*RUN, "real_steps", "return", "cpu_seconds", "status"]


def load_curves(*sources: Source | Iterable[Source]) -> pd.DataFrame:
    """One row per evaluation: task, method, seed, real_steps, return, cpu_seconds and status.

    A source is a folder with runs below it, a CSV file, or "wandb:ENTITY/PROJECT". Where runs
    differ in task arguments or settings, their `task` or `method` says so. Published means have
    no seed, and the further columns `sd` and `seeds`.
    """
    return load(*sources)[0]


def load_metrics(*sources: Source | Iterable[Source]) -> pd.DataFrame:
    """One row per round: task, method, seed, status, and a column for every logged value."""
    return load(*sources)[1]


def load(*sources: Source | Iterable[Source]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The curves and the metrics."""
    records, files = _gather(sources)
    metrics = _metrics(records)
    curves = _evaluations(metrics)
    tables = [curves] if records else []
    for file in files:
        tables.append(_with_own_seeds(read_curves(file), tables, file))
    curves = pd.concat(tables, ignore_index=True).astype({"seed": "Int64", "real_steps": int})
    curves = curves[[*CURVE, *(name for name in ("sd", "seeds") if name in curves)]]
    return curves.sort_values([*RUN, "real_steps"], ignore_index=True), metrics


def _gather(sources: Iterable[Source | Iterable[Source]]) -> tuple[list[Record], list[Path]]:
    records: list[Record] = []
    runs: dict[Path, Run] = {}
    files: dict[Path, Path] = {}
    for given in sources:
        for source in [given] if isinstance(given, str | os.PathLike) else given:
            path = Path(source).expanduser()
            if isinstance(source, str) and source.startswith("wandb:"):
                records += read_project(source.removeprefix("wandb:"))
            elif path.is_file():
                files[path.resolve()] = path
            elif not path.exists():
                raise InputError(f"{path} does not exist.")
            elif found := find_runs(path):
                runs |= {run.path.resolve(): run for run in found}
            elif tables := sorted(path.rglob("*.csv")):
                files |= {table.resolve(): table for table in tables}
            else:
                raise InputError(f"{path} holds no run and no CSV file.")
    for run in runs.values():
        info = run.info
        records.append(
            Record(
                run.settings,
                info["overrides"],
                info["status"],
                run.metrics,
                str(run.path),
                info.get("made"),
            )
        )
    if not records and not files:
        raise InputError("There is nothing to load: name a folder of runs, or a CSV file.")
    return records, list(files.values())


def _metrics(records: list[Record]) -> pd.DataFrame:
    kept: dict[tuple[str, str, int], Record] = {}
    for (task, method), record in zip(labels(records), records, strict=True):
        key = (task, method, record.settings["seed"])
        if other := kept.get(key):  # counting it twice would narrow every interval
            log.warning("%s and %s are one run; the longer is used.", other.source, record.source)
            record = max(other, record, key=lambda either: len(either.rows))
        kept[key] = record
    rows = [
        {"task": task, "method": method, "seed": seed, "status": record.status, **row}
        for (task, method, seed), record in kept.items()
        for row in record.rows or [{"real_steps": 0}]
    ]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*RUN, "status", "real_steps"])
    return frame.astype({name: float for name in frame if "/" in name})


def _evaluations(metrics: pd.DataFrame) -> pd.DataFrame:
    """A run that never reached an evaluation keeps one row, without a return."""
    names = {"eval/return": "return", "time/cpu_seconds": "cpu_seconds"}
    curves = metrics.rename(columns=names).reindex(columns=CURVE)
    return curves[curves["return"].notna() | ~curves.duplicated(RUN)]


def _with_own_seeds(table: pd.DataFrame, others: list[pd.DataFrame], file: Path) -> pd.DataFrame:
    """A file that names no seed is the next seed of its task and method."""
    taken = {tuple(run) for other in others for run in other[RUN].drop_duplicates().to_numpy()}
    if "seed" not in table:
        pairs = set(zip(table["task"], table["method"], strict=True))
        seeds = [seed for *pair, seed in taken if tuple(pair) in pairs and not pd.isna(seed)]
        return table.assign(seed=max(seeds, default=-1) + 1)
    for task, method, seed in table[RUN].dropna().drop_duplicates().to_numpy():
        if (task, method, seed) in taken:
            raise InputError(f"{file} repeats seed {seed:g} of {method} on {task}.")
    return table
