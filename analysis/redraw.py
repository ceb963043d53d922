"""Redraws the docs' figures, and prints their tables, from the committed curves.

python analysis/redraw.py [record learners schedules suite planning data]
"""

import re
import sys
from pathlib import Path

import pandas as pd

from mbrl import analysis
from mbrl.analysis import canvas, tables

ROOT = Path(__file__).parents[1]
THRESHOLDS = {"Pendulum-v1": -250, "Reacher-v5": -7, "HalfCheetah-v5": 500}


def load(*studies: str) -> pd.DataFrame:
    return analysis.load_curves(ROOT / f"experiments/results/{study}.csv" for study in studies)


def published() -> pd.DataFrame:
    curves = analysis.load_curves(ROOT / "experiments/published")
    return curves[curves["method"].isin(["DHMBPO", "DHMBPO 2x", "MBPO", "BRO"])]


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n\n{tables.to_markdown(tables.readable(table))}")


def draw(name: str, curves: pd.DataFrame, x: str = "real_steps") -> None:
    styles = canvas.method_styles(curves["method"].unique())
    analysis.plot_curves(curves, x=x, colors=styles).savefig(ROOT / f"docs/figures/{name}.png")


def finals(curves: pd.DataFrame) -> pd.DataFrame:
    def listed(returns: pd.Series) -> str:
        return "; ".join(f"{value:,.{int(abs(value) < 100)}f}" for value in returns)

    last = curves.groupby(["task", "method", "seed"], as_index=False).last()
    return last.groupby(["task", "method"], as_index=False).agg(
        real_steps=("real_steps", "min"),
        seeds=("return", listed),
        median=("return", "median"),
        mean=("return", "mean"),
        worst=("return", "min"),
        cpu_seconds=("cpu_seconds", "median"),
    )


def by_schedule(*studies: str) -> pd.DataFrame:
    curves = load(*studies)
    kinds = [re.search(r"schedule\.kind=([\w-]+)", label)[1] for label in curves["method"]]
    return curves.assign(method=kinds)


def record() -> None:
    curves = load("record")
    peers = load("sb3-cheetah-ppo", "sb3-cheetah-sac", "sb3-hopper-ppo", "sb3-hopper-sac")
    beside_peers = pd.concat([curves[curves["task"].isin(peers["task"])], peers])
    draw("record", pd.concat([curves, peers.query("real_steps <= 50_000"), published()]))
    draw("cpu-time", beside_peers, "cpu_seconds")
    show("At 50,000 steps", finals(curves))
    show("Stable-Baselines3", finals(peers))
    show("Published", analysis.against_published(pd.concat([curves, published()])))
    show("Small tasks", finals(load("small-tasks")))
    show("A useless model", finals(load("useless-model")))


def learners() -> None:
    curves = load("learners", "sb3-hopper-ppo", "sb3-hopper-trpo")
    show("Learners", finals(curves))
    show("Under Dyna", finals(load("dyna-learners")))
    pendulum = curves.query("task == 'Pendulum-v1'")
    show("Steps to -200", tables.efficiency(pendulum, {"Pendulum-v1": -200}))


def schedules() -> None:
    curves = by_schedule("schedules")
    draw("schedules", curves)
    show("Steps to the threshold", tables.efficiency(curves, THRESHOLDS))
    for baseline in ("no-cyber", "fixed", "random"):
        show(f"Saved against {baseline}", analysis.samples_saved(curves, baseline, THRESHOLDS))
    show("Model-free", tables.efficiency(load("schedules-model-free"), THRESHOLDS))
    bad = by_schedule("bad-model")
    show("A bad model", finals(bad))
    print("Untrained:", bad.query("real_steps == 0")["return"].mean().round())


def suite() -> None:
    curves = load("suite")
    show("The control suite", finals(curves))
    show("Published", analysis.against_published(pd.concat([curves, published()])))
    show("Precision", finals(load("precision")))


def planning() -> None:
    show("Planning", finals(load("pets", "mpc")))


def data() -> None:
    show("Offline", finals(load("offline").sort_values("offline_rounds")))
    show("Warm start", finals(load("warm-start")))


if __name__ == "__main__":
    every = (record, learners, schedules, suite, planning, data)
    parts = {part.__name__: part for part in every}
    for name in sys.argv[1:] or parts:
        parts[name]()
