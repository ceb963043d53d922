"""Runs from a Weights & Biases project."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mbrl.analysis.labels import Record
from mbrl.analysis.logs.columns import OTHERS, Choice, NotACurve, matching, untimed
from mbrl.analysis.logs.curves import Log, from_table
from mbrl.analysis.logs.formats import with_numbers
from mbrl.analysis.logs.naming import UNNAMED
from mbrl.errors import RunError, describe
from mbrl.store.migration.settings import completed, renamed
from mbrl.tracking.wandb_client import connected_api

_OF_METHOD = ["method", "algorithm", "algo", "agent", "expname"]  # a config's "policy" is a network


def read_project(
    project: str, choice: Choice, skipped: dict[Any, str]
) -> tuple[list[Record], list[Log]]:
    """Ours, and other programs'. `history()` would give a sample, and `keys=` would drop rows."""
    records, logs = [], []
    try:
        with connected_api() as api:
            found = [
                (run, list(run.scan_history(use_cache=False)))
                for run in api.runs(project, lazy=False)
            ]
    except Exception as error:
        raise RunError(f"Could not read the W&B project {project}: {describe(error)}") from error
    for run, rows in found:
        source = f"wandb:{project}/{run.id}"
        if _is_ours(run.config):
            records.append(_record(run, rows, source))
            continue
        try:
            logs.append(_foreign(run, rows, source, choice))
        except NotACurve as error:
            skipped[source] = str(error)
    return records, logs


def _is_ours(config: Mapping[str, Any]) -> bool:
    settings = config.get("settings")
    return isinstance(settings, Mapping) and {"task.id", "method", "seed"} <= settings.keys()


def _record(run: Any, rows: list[dict[str, Any]], source: str) -> Record:
    logged = [
        {key: value for key, value in row.items() if key[0] != "_" and not isinstance(value, dict)}
        for row in rows
        if "real_steps" in row
    ]
    settings, overrides = (
        completed(run.config["settings"]),
        renamed(run.config.get("overrides", {})),
    )
    status = run.summary_metrics.get("status", run.state)
    return Record(settings, overrides, status, logged, source, run.config.get("made"))


def _foreign(run: Any, rows: list[dict[str, Any]], source: str, choice: Choice) -> Log:
    table = with_numbers(pd.DataFrame(rows))
    table = table[sorted(table, key=lambda name: name.startswith("_"))]  # `_step` comes last
    log = from_table(source, table, choice, is_log=True)
    plain = {key: value for key, value in run.config.items() if isinstance(value, str | int)}
    log.names = {
        "task": UNNAMED,
        "method": getattr(run, "group", None) or untimed(run.name) or run.name,
    }
    for role in ("task", "method", "seed"):
        for key in matching(plain, OTHERS[role] if role != "method" else _OF_METHOD)[:1]:
            if role != "seed" or isinstance(plain[key], int):
                log.names[role] = plain[key] if role == "seed" else str(plain[key])
    log.names["status"] = {"finished": "complete", "crashed": "failed"}.get(run.state, run.state)
    return log
