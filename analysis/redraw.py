"""Redraws the docs' figures, and prints their tables, from the committed curves.

python analysis/redraw.py
"""

import re
from pathlib import Path

import pandas as pd

from mbrl import analysis
from mbrl.analysis import canvas, plots, tables

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "experiments/results"
THRESHOLDS = {"Pendulum-v1": -250, "Reacher-v5": -7, "HalfCheetah-v5": 500}


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n\n{tables.to_markdown(tables.readable(table))}")


def draw(name: str, curves: pd.DataFrame) -> None:
    styles = canvas.method_styles(curves["method"].unique())
    with canvas.style():
        plots.return_figure(curves, styles).savefig(ROOT / f"docs/figures/{name}.png")


def finals(curves: pd.DataFrame) -> pd.DataFrame:
    last = curves.groupby(["task", "method", "seed"], as_index=False).last()
    return last.groupby(["task", "method"], as_index=False).agg(
        real_steps=("real_steps", "min"),
        seeds=("return", lambda returns: "; ".join(f"{value:,.0f}" for value in returns)),
        median=("return", "median"),
        cpu_seconds=("cpu_seconds", "median"),
    )


def by_schedule(*studies: str) -> pd.DataFrame:
    curves = analysis.load_curves(RESULTS / f"{study}.csv" for study in studies)
    kinds = [re.search(r"schedule\.kind=([\w-]+)", label)[1] for label in curves["method"]]
    return curves.assign(method=kinds)


def first_results() -> None:
    curves = analysis.load_curves(RESULTS / "first-results.csv")
    published = analysis.load_curves(ROOT / "experiments/published/published_curves.csv")
    published = published[published["method"].isin(["DHMBPO", "MBPO"])]
    draw("first-results", pd.concat([curves, published]))
    show("Dyna", finals(curves))


def learners() -> None:
    curves = analysis.load_curves(RESULTS / "learners.csv", *RESULTS.glob("sb3-*.csv"))
    show("Learners", finals(curves))
    show(
        "Steps to -200",
        tables.efficiency(curves.query("task == 'Pendulum-v1'"), {"Pendulum-v1": -200}),
    )


def schedules() -> None:
    curves = by_schedule("schedules", "schedules-cheetah")
    draw("schedules", curves)
    show("Steps to the threshold", tables.efficiency(curves, THRESHOLDS))
    for baseline in ("no-cyber", "fixed", "random"):
        show(f"Saved against {baseline}", analysis.samples_saved(curves, baseline, THRESHOLDS))
    bad = by_schedule("bad-model")
    show("A bad model", finals(bad))
    print("Untrained:", bad.query("real_steps == 0")["return"].mean().round())


if __name__ == "__main__":
    first_results()
    learners()
    schedules()
