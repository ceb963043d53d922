"""Measures of sample efficiency, from the frame that `load_curves` returns.

One rule holds for crashes, here and in every table: from its crash on, a seed counts with the
lowest return of its task, and reaches no threshold. A stopped run keeps its last return.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mbrl.analysis.resampling import t_factor

GROUP = ["task", "method"]
RUN = [*GROUP, "seed"]
MAX_GRID = 200
BANDS = ("ci", "sem", "range", "seeds")
UNFINISHED = ("running", "interrupted")
PerTask = float | Mapping[str, float]


def _at(run: pd.DataFrame, points: Any, x: str = "real_steps", y: str = "return") -> Any:
    """Linear interpolation; NaN before the run, and `afterwards` after it."""
    xs, ys = run[x].to_numpy(float), run[y].to_numpy(float)
    known = np.isfinite(xs) & np.isfinite(ys)
    after = run["afterwards"].iloc[-1] if y == "return" else math.nan
    if not known.any():
        return np.full(np.shape(points), after)[()]
    return np.interp(points, xs[known], ys[known], left=math.nan, right=after)


def _per_seed(
    curves: pd.DataFrame, measure: Callable[[str, pd.DataFrame], dict[str, Any]]
) -> pd.DataFrame:
    rows = [
        {"task": task, "method": method, "seed": seed, "status": run["status"].iloc[-1]}
        | measure(task, run)
        for (task, method, seed), run in seeded(curves).groupby(RUN)
    ]
    return pd.DataFrame(rows)


def seeded(curves: pd.DataFrame, x: str = "real_steps") -> pd.DataFrame:
    """The runs, without published means, and with what each counts as `afterwards`."""
    curves = curves[curves["seed"].notna()].sort_values(x, kind="stable")
    if "offline_rounds" in curves:  # they share a real step, and the last one stands for it
        curves = curves.sort_values([x, "offline_rounds"]).drop_duplicates([*RUN, x], keep="last")
    curves = curves if "status" in curves else curves.assign(status="complete")
    if "afterwards" in curves or "return" not in curves:
        return curves
    worst = curves.groupby("task")["return"].transform("min").where(curves["status"] == "failed")
    last = curves.groupby(RUN)["return"].transform("last")
    return curves.assign(afterwards=last.where(curves["status"] == "stopped", worst))


def _of(value: PerTask, task: str) -> float:
    return value[task] if isinstance(value, Mapping) else value


def common_budgets(curves: pd.DataFrame) -> dict[str, float]:
    """For each task, the most real steps that all its complete runs have reached.

    Without any, it is what the runs on their way have reached, or else the most of any run.
    """
    last = seeded(curves).groupby(RUN).agg(steps=("real_steps", "max"), status=("status", "last"))
    budgets, begun = dict(last.groupby("task")["steps"].max()), last[last["steps"] > 0]
    is_going = begun["status"].isin(UNFINISHED)
    for runs in (begun[is_going], begun[~is_going & ~begun["status"].isin(["failed", "stopped"])]):
        budgets |= dict(runs.groupby("task")["steps"].min())
    return budgets


def mean_curves(
    curves: pd.DataFrame, x: str = "real_steps", y: str = "return", band: str = "ci"
) -> pd.DataFrame:
    """task, method, x, mean, low, high and seeds: the number of runs that cover that x.

    The band is the mean's 95% interval ("ci"), its standard error ("sem"), or the seeds' "range".
    """
    frames = []
    for (task, method), group in seeded(curves, x).groupby(GROUP):
        grid = np.unique(group.dropna(subset=[x, y])[x].to_numpy(float))
        if len(grid) > MAX_GRID:
            grid = grid[np.linspace(0, len(grid) - 1, MAX_GRID).round().astype(int)]
        values = pd.DataFrame([_at(run, grid, x, y) for _, run in group.groupby("seed")])
        mean, seeds = values.mean(), values.count()
        # For a mean, Student's interval is what `bootstrap` converges to.
        margin = values.sem() * {"ci": t_factor(seeds - 1), "sem": 1}.get(band, math.nan)
        low, high = (
            (values.min(), values.max()) if band == "range" else (mean - margin, mean + margin)
        )
        columns = {x: grid, "mean": mean, "low": low, "high": high, "seeds": seeds}
        frames.append(pd.DataFrame({"task": task, "method": method, **columns}))
    names = [*GROUP, x, "mean", "low", "high", "seeds"]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


def return_at(
    curves: pd.DataFrame, budget: PerTask | None = None, worst: float | None = None
) -> pd.DataFrame:
    """Each seed's return at the budget, NaN where its run is shorter.

    A seed that crashed before the budget has its task's lowest return, or `worst` if given.
    """
    budgets, curves = common_budgets(curves) if budget is None else budget, seeded(curves)
    if worst is not None:
        curves["afterwards"] = curves["afterwards"].mask(curves["status"] == "failed", worst)

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        return {"budget": _of(budgets, task), "return": _at(run, _of(budgets, task))}

    return _per_seed(curves, measure)


def area_under_curve(curves: pd.DataFrame, budget: PerTask | None = None) -> pd.DataFrame:
    """Each seed's mean return, from the first step that all the task's runs cover to the budget."""
    budgets = common_budgets(curves) if budget is None else budget
    evaluated = seeded(curves).dropna(subset="return")
    starts = evaluated.groupby(RUN)["real_steps"].min().groupby("task").max()

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        start, end, steps = starts.get(task, 0), _of(budgets, task), run["real_steps"].to_numpy()
        steps = np.append(steps, np.nextafter(steps[-1], np.inf))  # where a crash takes effect
        grid = np.array([start, *steps[(steps > start) & (steps < end)], end], float)
        area = np.trapezoid(_at(run, grid), grid) / (end - start) if end > start else math.nan
        return {"budget": end, "area": area}

    return _per_seed(curves, measure)


def time_to_threshold(curves: pd.DataFrame, threshold: PerTask) -> pd.DataFrame:
    """Each seed's real steps and CPU seconds at its first evaluation that reaches the threshold.

    Where `reached` is false they are those of its last evaluation, and so lower bounds. `gap` is
    the steps since the evaluation before, within which the threshold was passed.
    """

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        above = (run["return"] >= _of(threshold, task)).to_numpy()
        row = run.iloc[above.argmax() if above.any() else -1]
        gap = np.diff(run["real_steps"], prepend=0)[above.argmax()] * above.any()
        cost = {"real_steps": row["real_steps"], "cpu_seconds": row.get("cpu_seconds", math.nan)}
        return {"threshold": _of(threshold, task), "reached": above.any()} | cost | {"gap": gap}

    return _per_seed(curves, measure)
