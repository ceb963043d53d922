"""Methods against a baseline, against each other, and against published means."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from mbrl.analysis.measures import (
    GROUP,
    UNFINISHED,
    PerTask,
    common_budgets,
    return_at,
    seeded,
    time_to_threshold,
)
from mbrl.analysis.resampling import CONFIDENCE, Array, bootstrap, chance_interval
from mbrl.errors import unknown

Scales = Mapping[str, tuple[float, float]]


def check_baseline(curves: pd.DataFrame, baseline: str) -> None:
    methods = list(seeded(curves)["method"].unique())
    if baseline not in methods:
        variants = [method for method in methods if method.startswith(f"{baseline} [")]
        raise unknown("baseline", baseline, variants or methods)


def _against(curves: pd.DataFrame, baseline: str) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each task and method, with its and the baseline's curves, wherever both ran."""
    check_baseline(curves, baseline)
    groups = dict(list(seeded(curves).groupby(GROUP)))
    for (task, method), own in groups.items():
        if method != baseline and (task, baseline) in groups:
            yield task, method, pd.concat([own, groups[task, baseline]])


def samples_saved(curves: pd.DataFrame, baseline: str, threshold: PerTask) -> pd.DataFrame:
    """1 − mean real steps to the threshold / the baseline's, per task, with its interval.

    A seed that crashed before it got there counts with the longer budget of the two methods, and so
    does one of the method that never got there: see `reached`. Such a seed of the baseline counts
    with the steps it took, which understates the saving. One that is on its way is left out.
    """
    rows = []
    for task, method, pair in _against(curves, baseline):
        budget, times = pair["real_steps"].max(), time_to_threshold(pair, threshold)
        is_own, is_short = times["method"] == method, ~times["reached"]
        times["steps"] = times["real_steps"].mask(
            is_short & (is_own | (times["status"] == "failed")), budget
        )
        times = times[~(is_short & times["status"].isin(UNFINISHED))]
        own, other = (times[times["method"] == name] for name in (method, baseline))
        if own.empty or other.empty:
            continue
        counts = {"reached": own["reached"].sum(), "seeds": len(own)}
        counts |= {"baseline_reached": other["reached"].sum(), "baseline_seeds": len(other)}
        named = {"task": task, "method": method}
        rows.append(named | _saving(own, other) | counts | {"budget": budget})
    return pd.DataFrame(rows)


def _saving(own: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    """Seeds that pass the threshold at the same evaluation still differ by up to its gap."""
    with np.errstate(all="ignore"):  # a baseline that starts above the threshold needs 0 steps
        saved, _, high = bootstrap(
            lambda ours, theirs: 1 - ours.mean(-1) / theirs.mean(-1), [own["steps"], other["steps"]]
        )
        blur = [np.sqrt((each["gap"] ** 2).sum() / 12) / len(each) for each in (own, other)]
        error = np.hypot(blur[0], (1 - saved) * blur[1]) / other["steps"].mean()
    margin = np.maximum(high - saved, stats.norm.ppf((1 + CONFIDENCE) / 2) * error) or math.nan
    return {"saved": saved, "low": saved - margin, "high": np.minimum(saved + margin, 1)}


def probability_of_improvement(
    curves: pd.DataFrame, baseline: str, budget: PerTask | None = None
) -> pd.DataFrame:
    """The chance that a seed of each method beats one of the baseline, averaged over tasks.

    The budget is by default the one that those two methods share. Ties count half. A seed that
    crashed before the budget, or ended there, loses; one that is on its way is left out.
    """
    found: dict[str, list[tuple[float, int, int, int, float]]] = {}
    for _, method, pair in _against(curves, baseline):
        at = return_at(pair, common_budgets(pair) if budget is None else budget, worst=-np.inf)
        missing = (~np.isfinite(at["return"])).sum()
        at = at[at["return"].notna() | ~at["status"].isin(UNFINISHED)].fillna({"return": -np.inf})
        own, other = (
            at.loc[at["method"] == name, "return"].to_numpy() for name in (method, baseline)
        )
        if len(own) and len(other):
            chance = ((own[:, None] > other) + (own[:, None] == other) / 2).mean()
            entry = (chance, len(own), len(other), missing, at["budget"].iloc[0])
            found.setdefault(method, []).append(entry)

    rows = []
    for method, entries in found.items():
        chances, own, other, missing, budgets = np.array(entries).T
        low, high = chance_interval(chances.mean(), own, other)
        row = {"method": method, "probability": chances.mean(), "low": low, "high": high}
        counts = {"tasks": len(entries), "missing": int(missing.sum())}
        rows.append(row | counts | {"budget": _span(budgets)})
    return pd.DataFrame(rows)


def _span(budgets: Any) -> float | str:
    low, high = min(budgets), max(budgets)
    return float(low) if low == high else f"{low:,.0f} to {high:,.0f}"


def default_scales(curves: pd.DataFrame) -> Scales:
    return {
        task: (seen.min(), seen.max()) for task, seen in seeded(curves).groupby("task")["return"]
    }


def _scores(curves: pd.DataFrame, budget: PerTask | None, scales: Scales | None) -> pd.DataFrame:
    ends, table = scales or default_scales(curves), return_at(curves, budget)
    table = table[table["return"].notna() | ~table["status"].isin(UNFINISHED)]
    low, high = np.array([ends[task] for task in table["task"]], float).reshape(-1, 2).T
    return table.assign(
        score=((table["return"] - low) / np.where(high > low, high - low, 1)).fillna(0)
    )


def interquartile_mean(
    curves: pd.DataFrame, budget: PerTask | None = None, scales: Scales | None = None
) -> pd.DataFrame:
    """Each method's mean of the middle half of its normalised returns, over tasks and seeds.

    `scales` gives each task's returns that count as 0 and 1; by default the lowest and the highest
    in the curves. A crashed seed has the task's lowest return, one that ended before the budget
    scores 0, and one that is on its way is left out.
    """

    def middle(*strata: Array) -> Any:
        return stats.trim_mean(np.concatenate(strata, -1), 0.25, axis=-1)

    rows = []
    for method, group in _scores(curves, budget, scales).groupby("method"):
        value, low, high = bootstrap(middle, [each for _, each in group.groupby("task")["score"]])
        counts = {"tasks": group["task"].nunique(), "runs": len(group)}
        counts |= {"missing": group["return"].isna().sum(), "budget": _span(group["budget"])}
        rows.append({"method": method, "iqm": value, "low": low, "high": high} | counts)
    return pd.DataFrame(rows)


def performance_profile(
    curves: pd.DataFrame, budget: PerTask | None = None, scales: Scales | None = None
) -> pd.DataFrame:
    """For each method and normalised score, the share of its runs above it (Agarwal et al., 2021).

    Every task weighs the same. Scores are those of `interquartile_mean`.
    """
    scores, frames = _scores(curves, budget, scales), []
    levels = np.unique([0, 1, *scores["score"]])
    for method, group in scores.groupby("method"):
        by_task = [np.sort(each) for _, each in group.groupby("task")["score"]]
        share = np.mean([1 - np.searchsorted(x, levels, "right") / len(x) for x in by_task], 0)
        frames.append(pd.DataFrame({"method": method, "score": levels, "share": share}))
    return pd.concat(frames) if frames else pd.DataFrame(columns=["method", "score", "share"])


def published_for(curves: pd.DataFrame, task: str) -> pd.DataFrame:
    """The published means of a task, which may be named without its version or module."""
    names = [task, bare := task.rpartition(":")[2], re.sub(r"-v\d+$", "", bare)]
    return curves[curves["seed"].isna() & curves["task"].isin(names)]


def published_at(curves: pd.DataFrame, budgets: Mapping[str, float]) -> pd.DataFrame:
    """Each task's published means at its budget, interpolated. NaN outside of a curve."""
    rows = []
    for task, budget in budgets.items():
        for method, line in published_for(curves, task).sort_values("real_steps").groupby("method"):
            at = {
                name: np.interp(budget, line["real_steps"], line[name], math.nan, math.nan)
                for name in ("return", "sd")
                if name in line
            }
            named = {"task": task, "method": method, "real_steps": budget}
            rows.append(named | at | {"seeds": line["seeds"].min()})
    return pd.DataFrame(rows, columns=[*GROUP, "real_steps", "return", "sd", "seeds"])


def against_published(curves: pd.DataFrame) -> pd.DataFrame:
    """Each method beside each published mean, at the last published step within its budget.

    The verdict is "above" or "below" where Welch's two-sided t-test has p < 0.05, and else "level".
    The tests are not corrected for their number. A crashed seed has the task's lowest return.
    """
    rows, own = [], seeded(curves)
    for (task, method), group in own.groupby(GROUP) if {"sd", "seeds"} <= set(curves) else ():
        theirs = published_for(curves, task)
        theirs = theirs[theirs["real_steps"].between(1, common_budgets(group)[task])]
        for last in theirs.sort_values("real_steps").groupby("method").tail(1).to_dict("records"):
            returns = return_at(group, last["real_steps"])["return"].dropna()
            ours = returns.mean(), returns.std(), len(returns)
            with np.errstate(all="ignore"):
                test = stats.ttest_ind_from_stats(
                    *ours, last["return"], last["sd"], last["seeds"], False
                )
            side = "above" if ours[0] > last["return"] else "below"
            verdict = side if test.pvalue < 1 - CONFIDENCE else "level"
            rows.append(
                {"task": task, "method": method, "published": last["method"]}
                | {"budget": last["real_steps"], "return": ours[0], "seeds": ours[2]}
                | {"their_return": last["return"], "their_seeds": last["seeds"], "p": test.pvalue}
                | {"verdict": "too few seeds" if math.isnan(test.pvalue) else verdict}
            )
    return pd.DataFrame(rows)
