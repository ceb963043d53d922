"""Keeps a study's finished runs: those of runs/NAME go into experiments/results/NAME.csv.

python analysis/collect.py runs/learners

means/NAME.csv gets one row per run, with its commit and processor, and success/NAME.csv any success
rates. A run that is already kept stays as it is, so a study can be run in parts. Delete the files
to start anew.
"""

import sys
from pathlib import Path

import pandas as pd

from mbrl import Run
from mbrl.analysis.loading import load
from mbrl.analysis.measures import RUN, UNFINISHED
from mbrl.analysis.tables import to_csv

RESULTS = Path(__file__).parents[1] / "experiments/results"
KEPT = r"real/(kl$|option_share_0|option_duration)|schedule/(real_share|transfer)|model/fresh_error"


def pooled(table: pd.DataFrame) -> pd.DataFrame:
    """In our studies each seed has its own data or starting run, which makes no other method."""
    names = table["method"].str.replace(r"(data|init_from)=[^,\]]*(, )?", "", regex=True)
    return table.assign(method=names.str.replace(r", (?=\])| \[\]", "", regex=True))


def finished(table: pd.DataFrame) -> pd.DataFrame:
    return pooled(table[~table["status"].isin(UNFINISHED)])


def origins(files: pd.DataFrame) -> pd.DataFrame:
    sources = pooled(files.query("seed != ''")).astype({"seed": int})
    infos = [Run(source).info for source in sources["source"]]
    return sources[RUN].assign(
        commit=[(info["git_commit"] or "")[:7] for info in infos],
        cpu=[info["hardware"]["cpu"] for info in infos],
        precision=[info["precision"] for info in infos],
    )


def keep(table: pd.DataFrame, file: Path) -> None:
    if file.exists():
        kept = pd.read_csv(file, dtype={"commit": str})
        is_new = ~table.set_index(RUN).index.isin(kept.set_index(RUN).index)
        table = pd.concat([kept, table[is_new]])
    to_csv(table.sort_values(RUN, kind="stable"), file)


for folder in map(Path, sys.argv[1:]):
    loaded = load(folder)
    metrics = finished(loaded.metrics).set_index(RUN).filter(regex=KEPT)
    means = metrics.groupby(RUN).mean().round(4).reset_index()
    keep(means.merge(origins(loaded.sources), on=RUN), RESULTS / "means" / f"{folder.name}.csv")
    keep(finished(loaded.curves).round(2), RESULTS / f"{folder.name}.csv")
    if "eval/success" in loaded.metrics:
        success = finished(loaded.metrics)[[*RUN, "real_steps", "eval/success"]].dropna()
        keep(success, RESULTS / "success" / f"{folder.name}.csv")
