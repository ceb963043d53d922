"""Keeps a finished study's curves: runs/NAME becomes experiments/results/NAME.csv.

python analysis/collect.py runs/learners
"""

import sys
from pathlib import Path

import pandas as pd

from mbrl.analysis import load_curves, load_metrics
from mbrl.analysis.tables import to_csv

RESULTS = Path(__file__).parents[1] / "experiments/results"
KEPT = r"real/(kl$|option_share_0|option_duration)|schedule/(real_share|transfer)|model/fresh_error"


def pooled(table: pd.DataFrame) -> pd.DataFrame:
    """In our studies each seed has its own data or starting run, which makes no other method."""
    names = table["method"].str.replace(r"(data|init_from)=[^,\]]*(, )?", "", regex=True)
    return table.assign(method=names.str.replace(r", (?=\])| \[\]", "", regex=True))


for folder in map(Path, sys.argv[1:]):
    metrics = pooled(load_metrics(folder))
    runs = [metrics[name] for name in ("task", "method", "seed")]
    means = metrics.filter(regex=KEPT).groupby(runs).mean().round(4).reset_index()
    to_csv(means, RESULTS / "means" / f"{folder.name}.csv")
    to_csv(pooled(load_curves(folder)).round(2), RESULTS / f"{folder.name}.csv")
