"""From a table of any columns to the curves in it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mbrl.analysis.logs import columns
from mbrl.analysis.logs.columns import Choice, matching, not_found, plain, tidy, untimed
from mbrl.analysis.logs.delimited import CHART, TAGS, TEXT
from mbrl.analysis.measures import GROUP, RUN
from mbrl.errors import InputError

TRAINING = "training returns"  # a note
RESTARTS = "restarts before"  # a column, where a log is in several files


@dataclass
class Log:
    """The curves of one file, or of the files of one run, and how they were read."""

    source: Path | str
    table: pd.DataFrame  # real_steps and return, and whichever names the file gives
    x: str
    y: str
    notes: list[str] = field(default_factory=list)
    names: dict[str, str | int] = field(default_factory=dict)  # that hold for the whole table

    @property
    def preference(self) -> tuple[bool, bool, int]:
        """Among one run's files: evaluations first, training returns last, and then the longest."""
        is_evaluation = plain(self.y).startswith("eval") or plain(self.y) in columns.EVALUATION
        return TRAINING not in self.notes, is_evaluation, len(self.table)


def from_table(source: Path | str, table: pd.DataFrame, choice: Choice, is_log: bool) -> Log:
    """`is_log` says that a program appended the rows, so that a repeated step is a restart."""
    steps = matching(table, columns.STEPS, choice.x)
    if is_chart := not matching(table, columns.RETURNS, choice.y) and any(
        CHART.fullmatch(str(name)) for name in table
    ):
        steps = steps or list(table)[:1]
        table = _from_chart(table, steps[0])
    if not steps:
        raise not_found(source, f"column of steps{_named(choice.x)}", table)
    x = steps[0]
    if tag := matching(table, ["value"]) and matching(table, TAGS):
        table, y = _from_tags(source, table, x, tag[0], choice)
    else:
        spans = {name: table[x][table[name].notna()].max() for name in table}
        y = _returns(source, spans, choice)

    curves = _names(table).assign(real_steps=table[x], **{"return": _measured(table, y)})
    is_known = curves["return"].notna()
    log = Log(source, curves[is_known] if is_known.any() else curves[:1], x, y)
    is_training = plain(y) in columns.TRAINING or plain(y).startswith(("train", "rollout"))
    if is_training := is_training or Path(source).name.lower() == "train.csv":
        log.notes.append(TRAINING)
    if (is_chart and plain(x) == "step") or x == "_step":
        log.notes.append(f"W&B's {x} may count log calls, not real steps")
    _check(log, is_whole=not choice.x)
    has_time = bool(tag or matching(table, ["walltime"]))
    if is_training:
        _pool_parallel_episodes(log, table.get(RESTARTS, 0))
    _drop_repeats(log, is_log or has_time or is_training or "/" in x)
    return log


def _names(table: pd.DataFrame) -> pd.DataFrame:
    """The other columns that a curve has. Each column of words that separates methods counts."""
    found = {role: matching(table, aliases) for role, aliases in columns.OTHERS.items()}
    found["method"] = [  # under the less plain names, numbers are measurements
        name
        for name in found["method"]
        if plain(name) in columns.METHODS[:3]
        or pd.to_numeric(table[name][table[name] != ""], errors="coerce").isna().any()
    ]
    names = pd.DataFrame({role: table[own[0]] for role, own in found.items() if own}, table.index)
    for role in names.columns.intersection(TEXT):
        names[role] = names[role].astype(str).map(tidy)
    for name in found["method"][1:]:
        words = table[name].astype(str).map(tidy)
        runs = [names[key] for key in GROUP if key in names]
        differs = words.groupby(runs).transform("nunique").gt(1) & (words != "")
        names["method"] = names["method"].mask(differs, names["method"] + " " + words)
    return names


def _measured(table: pd.DataFrame, y: str) -> pd.Series:
    """Where a row holds either an evaluation or a training return, the other's 0 is a blank."""
    is_set = table[y].fillna(0) != 0
    for name in matching(table, columns.TRAINING):
        is_other = table[name].fillna(0) != 0
        if is_set.any() and not (is_set & is_other).any():
            return table[y].mask(is_other & (table[y] == 0))
    return table[y]


def _named(given: str | None) -> str:
    return f" named {given}" if given else ""


def _returns(source: object, spans: dict[str, float], choice: Choice) -> str:
    """The preferred one of those that span the run: CleanRL numbers its last evaluations from 0."""
    if not (found := matching(spans, columns.RETURNS, choice.y)):
        raise not_found(source, f"column or tag of returns{_named(choice.y)}", spans)
    longest = pd.Series([spans[name] for name in found], dtype=float).max()
    return next((name for name in found if spans[name] >= longest / 4), found[0])


def _from_tags(
    source: object, table: pd.DataFrame, x: str, tag: str, choice: Choice
) -> tuple[pd.DataFrame, str]:
    spans = dict(table.groupby(tag, sort=False)[x].max())
    y, [value] = _returns(source, spans, choice), matching(table, ["value"])
    return table[table[tag] == y].rename(columns={value: y}), y


def _from_chart(table: pd.DataFrame, x: str) -> pd.DataFrame:
    """W&B's export has a column for each run and metric."""
    matches = [match for name in table if (match := CHART.fullmatch(name))]
    runs = list(dict.fromkeys(match[1] for match in matches))
    parts = [
        pd.DataFrame({x: table[x], "value": table[m[0]], "tag": m[2], **_run_named(m[1], runs)})
        for m in matches
    ]
    return pd.concat(parts).dropna(subset="value")


def _run_named(name: str, runs: list[str]) -> dict[str, str | int]:
    """We name a run task/method/seed-N, and CleanRL task__method__seed__time."""
    *before, last = name.split("/")
    if len(before) >= 2 and last.removeprefix("seed-").isdecimal():
        return {"task": "/".join(before[:-1]), "method": before[-1], "seed": int(last[5:] or last)}
    if len(parts := name.split("__")) == 4 and parts[2].isdecimal():
        return {"task": parts[0], "method": parts[1], "seed": int(parts[2])}
    alike = [run for run in runs if untimed(run) == untimed(name)]
    return {"task": "unnamed task", "method": untimed(name) or name, "seed": alike.index(name)}


def _check(log: Log, is_whole: bool) -> None:
    table = log.table
    if "seeds" in table:  # published means, whose seed is empty
        table = table.dropna(subset=["seeds"] if "seed" not in table else [])
    for name in (name for name in TEXT if name in table):
        if (is_empty := table[name] == "").any():
            raise InputError(f"{log.source}, line {is_empty.idxmax()}: the {name} is empty.")
    for name in (name for name in ("real_steps", "seed", "seeds") if name in table):
        values = (
            table[name] if name == "real_steps" or "seeds" not in table else table[name].dropna()
        )
        is_sound = values.between(0, 1e15) & ((values % 1 == 0) | (not is_whole))
        if not is_sound.all():
            raise InputError(
                f"{log.source}, line {is_sound.idxmin()}: {name} must be a whole number, "
                f"not {values[~is_sound].iloc[0]:g}."
            )


def _pool_parallel_episodes(log: Log, restarts: pd.Series | int) -> None:
    """Successive rows of one step are episodes that ended together, and give their mean."""
    keys = log.table[[key for key in (*RUN, "real_steps") if key in log.table]]
    keys = keys.assign(restarts=restarts)
    together = keys.ne(keys.shift()).any(axis=1).cumsum()
    means = log.table["return"].groupby(together).transform("mean")
    log.table = log.table.assign(**{"return": means})[~together.duplicated(keep="last")]


def _drop_repeats(log: Log, is_restart: bool) -> None:
    keys = [key for key in (*RUN, "real_steps", "offline_rounds") if key in log.table]
    log.table = log.table.drop_duplicates(keep="last")
    is_repeated = log.table.duplicated(keys)
    if is_repeated.any() and not is_restart:
        raise InputError(
            f"{log.source}, line {is_repeated.idxmax()}: this step of this run appears twice. "
            "If the file holds several runs, tell them apart in task, method and seed columns."
        )
    if is_repeated.any():
        log.table = log.table.drop_duplicates(keys, keep="last")
        log.notes.append(f"the later row of {is_repeated.sum()} repeated steps")
