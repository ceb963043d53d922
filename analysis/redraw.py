"""Redraws the docs' figures, and prints their tables, from the committed curves.

python analysis/redraw.py [record ablation suite others]
"""

import sys
from pathlib import Path

import pandas as pd
from scipy import stats

from mbrl import analysis
from mbrl.analysis import canvas, tables

ROOT = Path(__file__).parents[1]


def load(*studies: str) -> pd.DataFrame:
    return analysis.load_curves(ROOT / f"experiments/results/{study}.csv" for study in studies)


def published() -> pd.DataFrame:
    curves = analysis.load_curves(ROOT / "experiments/published")
    return curves[curves["method"].isin(["DHMBPO", "DHMBPO 2x", "MBPO", "BRO"])]


def show(title: str, table: pd.DataFrame) -> None:
    print(f"{title}\n\n{tables.to_markdown(tables.readable(table))}")


def draw(name: str, curves: pd.DataFrame, x: str = "real_steps") -> None:
    styles = canvas.method_styles(curves["method"].unique())
    figure = analysis.plot_curves(curves, x=x, band="range", colors=styles)
    figure.savefig(ROOT / f"docs/figures/{name}.png")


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


def beside_default(curves: pd.DataFrame) -> pd.DataFrame:
    """Final returns, with Welch's p against those of `dyna` among them."""
    returns = analysis.return_at(curves).groupby(["task", "method"])["return"]
    p = {
        (task, method): stats.ttest_ind(own, returns.get_group((task, "dyna")), equal_var=False)[1]
        for (task, method), own in returns
    }
    return finals(curves).join(pd.Series(p, name="p"), on=["task", "method"])


def record() -> None:
    curves = load("record")
    peers = load("sb3-cheetah-ppo", "sb3-cheetah-sac", "sb3-hopper-ppo", "sb3-hopper-sac")
    beside_peers = pd.concat([curves[curves["task"].isin(peers["task"])], peers])
    draw("record", pd.concat([curves, peers.query("real_steps <= 50_000"), published()]))
    draw("cpu-time", beside_peers, "cpu_seconds")
    show("At 50,000 steps", finals(curves))
    show("Stable-Baselines3", finals(peers))
    show("Published", analysis.against_published(pd.concat([curves, published()])))


def ablation() -> None:
    """The whole method's curves are the starts of longer runs on the same seeds."""
    curves, whole = load("ablation", "arms-ablation"), load("record", "mountain-car", "arms")
    budget = whole["task"].map(curves.groupby("task")["real_steps"].max())
    whole = whole[(whole["real_steps"] <= budget) & whole["seed"].isin(curves["seed"])]
    show("Without one part", beside_default(pd.concat([whole, curves])))


def suite() -> None:
    curves = load("suite")
    show("The control suite", finals(curves))
    show("Published", analysis.against_published(pd.concat([curves, published()])))


def others() -> None:
    for file in sorted((ROOT / "experiments/results").glob("*.csv")):
        if file.stem not in ("record", "ablation", "arms-ablation", "suite"):
            show(file.stem, finals(load(file.stem)))
    show("Steps to −250", analysis.time_to_threshold(load("schedules"), -250))


if __name__ == "__main__":
    by_name = {part.__name__: part for part in (record, ablation, suite, others)}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
