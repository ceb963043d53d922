"""Measures of sample efficiency, from the frame that `load_curves` returns."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mbrl.analysis.resampling import Array, bootstrap, t_factor
from mbrl.errors import unknown

GROUP = ["task", "method"]
RUN = [*GROUP, "seed"]
MAX_GRID = 200
PerTask = float | Mapping[str, float]


def _at(run: pd.DataFrame, points: Any, x: str = "real_steps", y: str = "return") -> Any:
    """Linear interpolation; NaN outside the run's range."""
    xs, ys = run[x].to_numpy(float), run[y].to_numpy(float)
    known = np.isfinite(xs) & np.isfinite(ys)
    if not known.any():
        return np.full(np.shape(points), math.nan)[()]
    return np.interp(points, xs[known], ys[known], left=math.nan, right=math.nan)


def _per_seed(
    curves: pd.DataFrame, measure: Callable[[str, pd.DataFrame], dict[str, Any]]
) -> pd.DataFrame:
    rows = [
        {"task": task, "method": method, "seed": seed, "status": run["status"].iloc[-1]}
        | measure(task, run)
        for (task, method, seed), run in _seeded(curves).groupby(RUN)
    ]
    return pd.DataFrame(rows)


def _seeded(curves: pd.DataFrame) -> pd.DataFrame:
    """Published means have no seeds to resample."""
    curves = curves[curves["seed"].notna()].sort_values("real_steps", kind="stable")
    return curves if "status" in curves else curves.assign(status="complete")


def _of(value: PerTask, task: str) -> float:
    return value[task] if isinstance(value, Mapping) else value


def common_budgets(curves: pd.DataFrame) -> dict[str, float]:
    """For each task, the most real steps that all its runs have reached, failed ones aside."""
    last = _per_seed(curves, lambda task, run: {"steps": run["real_steps"].max()})
    sound = last[last["status"] != "failed"].groupby("task")["steps"].min()
    return dict(last.groupby("task")["steps"].max()) | dict(sound)


def mean_curves(curves: pd.DataFrame, x: str = "real_steps", y: str = "return") -> pd.DataFrame:
    """task, method, x, mean, low, high and seeds: the number of runs that cover that x."""
    frames = []
    for (task, method), group in _seeded(curves[[*RUN, *{x, y, "real_steps"}]]).groupby(GROUP):
        grid = np.unique(group.dropna(subset=[x, y])[x].to_numpy(float))
        if len(grid) > MAX_GRID:
            grid = grid[np.linspace(0, len(grid) - 1, MAX_GRID).round().astype(int)]
        values = pd.DataFrame([_at(run, grid, x, y) for _, run in group.groupby("seed")])
        mean, seeds = values.mean(), values.count()
        margin = values.sem() * t_factor(seeds - 1)  # what `bootstrap` converges to for a mean
        band = {"mean": mean, "low": mean - margin, "high": mean + margin, "seeds": seeds}
        frames.append(pd.DataFrame({"task": task, "method": method, x: grid, **band}))
    columns = [*GROUP, x, "mean", "low", "high", "seeds"]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def return_at(curves: pd.DataFrame, budget: PerTask | None = None) -> pd.DataFrame:
    """Each seed's return at the budget, NaN where its run ended earlier."""
    budgets = common_budgets(curves) if budget is None else budget

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        return {"budget": _of(budgets, task), "return": _at(run, _of(budgets, task))}

    return _per_seed(curves, measure)


def area_under_curve(curves: pd.DataFrame, budget: PerTask | None = None) -> pd.DataFrame:
    """Each seed's mean return, from the first step that all the task's runs cover to the budget."""
    budgets = common_budgets(curves) if budget is None else budget
    evaluated = _seeded(curves).dropna(subset="return")
    starts = evaluated.groupby(RUN)["real_steps"].min().groupby("task").max()

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        start, end, steps = starts.get(task, 0), _of(budgets, task), run["real_steps"].to_numpy()
        grid = np.array([start, *steps[(steps > start) & (steps < end)], end], float)
        area = np.trapezoid(_at(run, grid), grid) / (end - start) if end > start else math.nan
        return {"budget": end, "area": area}

    return _per_seed(curves, measure)


def time_to_threshold(curves: pd.DataFrame, threshold: PerTask) -> pd.DataFrame:
    """Each seed's real steps and CPU seconds at its first evaluation that reaches the threshold.

    Where `reached` is false they are those of its last evaluation, and so lower bounds.
    """

    def measure(task: str, run: pd.DataFrame) -> dict[str, Any]:
        above = (run["return"] >= _of(threshold, task)).to_numpy()
        row = run.iloc[above.argmax() if above.any() else -1]
        cost = {"real_steps": row["real_steps"], "cpu_seconds": row.get("cpu_seconds", math.nan)}
        return {"threshold": _of(threshold, task), "reached": above.any()} | cost

    return _per_seed(curves, measure)


def check_baseline(curves: pd.DataFrame, baseline: str) -> None:
    methods = list(_seeded(curves)["method"].unique())
    if baseline not in methods:
        variants = [method for method in methods if method.startswith(f"{baseline} [")]
        raise unknown("baseline", baseline, variants or methods)


def _against(
    table: pd.DataFrame, baseline: str
) -> Iterator[tuple[Any, pd.DataFrame, pd.DataFrame]]:
    """(task, method), its seeds and the baseline's, wherever both ran."""
    groups = dict(list(table.groupby(GROUP)))
    for (task, method), own in groups.items():
        if method != baseline and (task, baseline) in groups:
            yield {"task": task, "method": method}, own, groups[task, baseline]


def samples_saved(curves: pd.DataFrame, baseline: str, threshold: PerTask) -> pd.DataFrame:
    """1 − mean real steps to the threshold / the baseline's, per task, with its interval.

    A seed of the baseline that never got there counts with the steps it took, so the saving is
    understated. One of the method counts with the longer budget of the two, so it gains nothing
    by stopping early, but the true saving is lower still: see `reached`.
    """
    check_baseline(curves, baseline)
    budgets, rows = curves.groupby(GROUP)["real_steps"].max(), []
    for name, own, other in _against(time_to_threshold(curves, threshold), baseline):
        longest = max(budgets[name["task"], method] for method in (name["method"], baseline))
        steps = own["real_steps"].where(own["reached"], longest)
        with np.errstate(all="ignore"):  # a baseline that starts above the threshold needs 0 steps
            saved, low, high = bootstrap(
                lambda ours, theirs: 1 - ours.mean(-1) / theirs.mean(-1),
                [steps, other["real_steps"]],
            )
        counts = {"reached": own["reached"].sum(), "seeds": len(own)}
        counts |= {"baseline_reached": other["reached"].sum(), "baseline_seeds": len(other)}
        rows.append(name | {"saved": saved, "low": low, "high": min(high, 1)} | counts)
    return pd.DataFrame(rows)


def probability_of_improvement(
    curves: pd.DataFrame, baseline: str, budget: PerTask | None = None
) -> pd.DataFrame:
    """The chance that a seed of each method beats one of the baseline, averaged over tasks.

    Ties count half, and a seed that is missing at the budget loses.
    """
    check_baseline(curves, baseline)
    pairs: dict[str, list[pd.Series]] = {}
    for name, own, other in _against(return_at(curves, budget), baseline):
        pairs.setdefault(name["method"], []).extend([own["return"], other["return"]])

    def chance(*strata: Array) -> Any:
        pairs = [
            (a[..., None], b[..., None, :]) for a, b in zip(strata[::2], strata[1::2], strict=True)
        ]
        return np.mean([((a > b) + (a == b) / 2).mean((-1, -2)) for a, b in pairs], 0)

    rows = []
    for method, strata in pairs.items():
        value, low, high = np.clip(bootstrap(chance, [s.fillna(-np.inf) for s in strata]), 0, 1)
        counts = {"tasks": len(strata) // 2, "missing": sum(s.isna().sum() for s in strata)}
        rows.append({"method": method, "probability": value, "low": low, "high": high} | counts)
    return pd.DataFrame(rows)


def interquartile_mean(
    curves: pd.DataFrame,
    budget: PerTask | None = None,
    scales: Mapping[str, tuple[float, float]] | None = None,
) -> pd.DataFrame:
    """Each method's mean of the middle half of its normalised returns, over tasks and seeds.

    `scales` gives each task's returns that count as 0 and 1; by default the lowest and the highest
    in the curves. A seed that is missing at the budget scores 0.
    """
    seen = _seeded(curves).groupby("task")["return"]
    ends = scales or {task: (returns.min(), returns.max()) for task, returns in seen}
    table = return_at(curves, budget)
    low, high = np.array([ends[task] for task in table["task"]], float).T
    table["score"] = ((table["return"] - low) / np.where(high > low, high - low, 1)).fillna(0)

    def middle(*strata: Array) -> Any:
        return stats.trim_mean(np.concatenate(strata, -1), 0.25, axis=-1)

    rows = []
    for method, group in table.groupby("method"):
        value, low, high = bootstrap(
            middle, [scores for _, scores in group.groupby("task")["score"]]
        )
        counts = {"tasks": group["task"].nunique(), "runs": len(group)}
        counts["missing"] = group["return"].isna().sum()
        rows.append({"method": method, "iqm": value, "low": low, "high": high} | counts)
    return pd.DataFrame(rows)
