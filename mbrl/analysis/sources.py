"""Finding the runs and logs that a list of paths and projects stands for."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mbrl.analysis.labels import Record
from mbrl.analysis.logs.columns import Choice
from mbrl.analysis.logs.curves import Log
from mbrl.analysis.logs.formats import is_log, read_logs
from mbrl.analysis.logs.naming import name_logs
from mbrl.analysis.wandb_history import read_project
from mbrl.errors import InputError
from mbrl.store.folder import Run, find_runs

log = logging.getLogger("mbrl")
Source = str | os.PathLike[str]
MAX_FILES = 50_000


def gather(sources: list[Source], choice: Choice) -> tuple[list[Record], list[Log], dict[Any, str]]:
    """Our runs, other programs' logs, and why each other file in a folder was skipped."""
    records: list[Record] = []
    logs: list[Log] = []
    skipped: dict[Any, str] = {}
    runs: dict[Path, Run] = {}
    named: list[Path] = []
    seen: set[Path] = set()

    def new(files: list[Path]) -> list[Path]:
        unseen = {real: file for file in files if (real := file.resolve()) not in seen}
        seen.update(unseen)
        if len(seen) > MAX_FILES:
            raise InputError(f"There are over {MAX_FILES:,} logs, which is the limit.")
        return list(unseen.values())

    for source in sources:
        path, before = Path(source).expanduser(), len(records) + len(logs) + len(runs)
        if isinstance(source, str) and source.startswith("wandb:"):
            ours, others = read_project(source.removeprefix("wandb:"), choice, skipped)
            records, logs, is_repeat = records + ours, logs + others, False
        elif path.is_file():
            named += new([path])
            continue
        elif not path.exists():
            raise InputError(f"{path} does not exist.")
        else:
            found, files = find_runs(path), list(_logs_below(path))
            runs |= {run.path.resolve(): run for run in found}
            fresh = new(files)
            logs += _read(fresh, path, choice, skipped)
            is_repeat = bool(found) or len(fresh) < len(files)
        if before == len(records) + len(logs) + len(runs) and not is_repeat:
            why = next(reversed(skipped.values()), "")
            raise InputError(f"{source} holds no run and no log with a curve. {why}".strip())

    logs += _read_named(named, choice)
    for run in runs.values():
        info = run.info
        told = (info["overrides"], info["status"], run.metrics, str(run.path), info.get("made"))
        records.append(Record(run.settings, *told))
    if not records and not logs:
        raise InputError("There is nothing to load: name a folder of runs, or a CSV file.")
    for why in list(skipped.values())[:20]:
        log.warning("Skipped: %s", why)
    return records, logs, skipped


def _read(
    files: list[Path], root: Path, choice: Choice, skipped: dict[Any, str] | None
) -> list[Log]:
    logs = read_logs(files, choice, skipped)
    name_logs(logs, root)
    return logs


def _read_named(files: list[Path], choice: Choice) -> list[Log]:
    """Their folders count only where the names alone do not tell them apart, as after a glob."""
    if len({file.name for file in files}) < len(files):
        files = [file.resolve() for file in files]
        return _read(files, Path(os.path.commonpath(files)), choice, None)
    logs = read_logs(files, choice, None)
    for each in logs:
        name_logs([each], Path(each.source).parent)
    return logs


def _logs_below(folder: Path) -> Iterator[Path]:
    """Not those of our own runs and reports, which would be counted twice."""
    for parent, children, names in os.walk(folder):
        is_report = "report.html" in names and Path(parent) != folder
        if is_report or {"run.json", "config.toml"} <= set(names):
            children.clear()
            continue
        hidden = ("tables",) * ("report.html" in names) + ("wandb",)
        children[:] = sorted(name for name in children if name[0] != "." and name not in hidden)
        logs = [
            Path(parent, n) for n in sorted(names) if not n.startswith("._") and is_log(Path(n))
        ]
        is_derived = "report.html" in names and (len(logs) > 1 or set(children) - {"figures"})
        yield from (file for file in logs if not (is_derived and file.name == "curves.csv"))
