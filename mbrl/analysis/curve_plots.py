"""Figures for a paper. Each function returns its Figure, and draws on `ax` if given one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mbrl.analysis import canvas
from mbrl.analysis.canvas import Style, Styles
from mbrl.analysis.comparisons import Scales, default_scales, performance_profile, published_for
from mbrl.analysis.measures import BANDS, PerTask, mean_curves, seeded, time_to_threshold
from mbrl.analysis.resampling import t_factor
from mbrl.errors import InputError, unknown

Panels = Axes | Sequence[Axes] | None
Colors = Mapping[str, Any] | None  # by method: a colour, or a line's keyword arguments
LABELS = {
    "real_steps": "real steps",
    "cpu_seconds": "CPU seconds",
    "offline_rounds": "offline rounds",
}


@canvas.style()
def plot_curves(
    curves: pd.DataFrame,
    band: str = "ci",
    *,
    x: str = "real_steps",
    y: str = "return",
    ax: Panels = None,
    colors: Colors = None,
    with_mean: bool = False,
) -> Figure:
    """Means over seeds, a panel per task, from `load_curves` or, for any `y`, `load_metrics`.

    `band` is "ci" (95%), "sem", "range" or "seeds" (a line each). Published means are dashed.
    `with_mean` adds a panel for the mean over the tasks. `ax` is one Axes for each panel.
    """
    if band not in BANDS:
        raise unknown("band", band, BANDS)
    for name in (name for name in (x, y) if name not in curves):
        raise unknown("column", name, curves.columns)
    curves = curves.dropna(subset=[x, y])
    means = mean_curves(curves, x, y, band)
    tasks = list(means["task"].unique()) or list(curves["task"].unique())
    if not tasks:
        raise InputError(f"There are no values of {y} against {x} to draw.")
    published = {task: published_for(curves, task) for task in tasks}
    dashed = sorted({method for found in published.values() for method in found["method"]})
    styles = canvas.styles_of([*means["method"].unique(), *dashed], colors)
    legend = {
        f"{method} ({_seeds(found)})": styles[method] for method, found in means.groupby("method")
    }
    dashes = {method: Style(styles[method], linestyle="--", linewidth=1) for method in dashed}
    legend |= {f"{method} (published)": look for method, look in dashes.items()}
    overall = _over_tasks(curves, means, x, y, band) if with_mean and len(tasks) > 1 else {}
    figure, panels = canvas.panels([*tasks, *overall], legend, ax)

    for task, panel in zip(tasks, panels, strict=False):
        own = means[means["task"] == task]
        for method, line in published[task].groupby("method"):
            line = line[line[x] <= own[x].max()] if len(own) else line
            look = canvas.visible(dashes[method], len(line))
            panel.plot(line[x], line[y], label=f"{method} (published)", **look)
        runs = seeded(curves[curves["task"] == task], x).groupby(["method", "seed"])
        for (method, _), run in runs if band == "seeds" else ():
            panel.plot(run[x], run[y], color=styles[method]["color"], alpha=0.35, linewidth=0.6)
        _draw_means(panel, own, styles, x, band)
        panel.set(xlabel=LABELS.get(x, x), ylabel=y)
    for label, lines in overall.values():
        _draw_means(panels[-1], lines, styles, x, band)
        panels[-1].set(xlabel=LABELS.get(x, x), ylabel=label)
    return figure


def _seeds(means: pd.DataFrame) -> str:
    seeds = means.groupby("task")["seeds"].max()
    count = "–".join(map(str, sorted({seeds.min(), seeds.max()})))
    return f"{count} seed{'s' * (count != '1')}"


def _draw_means(panel: Axes, means: pd.DataFrame, styles: Styles, x: str, band: str) -> None:
    wholes = {}
    for method, line in means.groupby("method"):
        whole = wholes[method] = line[line["seeds"] == line["seeds"].max()]
        if len(whole) < len(line):  # faint where the mean is of fewer runs
            panel.plot(line[x], line["mean"], **Style(styles[method], alpha=0.35, linewidth=0.8))
        look = canvas.visible(styles[method], len(whole))
        panel.plot(whole[x], whole["mean"], label=method, **look)
    if band == "ci":  # that of two seeds can be many times the data's range
        low, high = panel.get_ylim()
        panel.set_ylim(low - 0.1 * (high - low), high + 0.15 * (high - low))
    for method, line in wholes.items():
        if line["low"].notna().any():
            colour = styles[method]["color"]
            panel.fill_between(line[x], line["low"], line["high"], color=colour, alpha=0.12, lw=0)


def _over_tasks(
    curves: pd.DataFrame, means: pd.DataFrame, x: str, y: str, band: str
) -> dict[str, tuple[str, pd.DataFrame]]:
    """For the methods that ran every task. Only the control suite's returns share a scale."""
    tasks = means["task"].unique()
    is_suite = y == "return" and all("dm_control/" in task for task in tasks)
    scales = default_scales(curves.assign(**{"return": curves[y]}))
    errors, lines = mean_curves(curves, x, y, "sem"), []
    for method, own in errors.groupby("method"):
        by_task = own.groupby("task")
        start, end = by_task[x].min().max(), by_task[x].max().min()
        if by_task.ngroups < len(tasks) or start > end:
            continue
        grid, scaled = np.linspace(start, end, 100), []
        for task, line in by_task:
            low, high = (0, 1) if is_suite else scales[task]
            columns = (line["mean"] - low, line["high"] - line["mean"])
            scaled.append([np.interp(grid, line[x], each) / (high - low or 1) for each in columns])
        mean, error = np.array(scaled).transpose(1, 0, 2)
        factor = {"ci": t_factor((by_task["seeds"].max() - 1).sum()), "sem": 1}.get(band, np.nan)
        mean, margin = mean.mean(0), factor * np.sqrt((error**2).sum(0)) / len(tasks)
        bounds = {"mean": mean, "low": mean - margin, "high": mean + margin}
        lines.append(pd.DataFrame({"method": method, x: grid, "seeds": 1, **bounds}))
    label = y if is_suite else f"normalised {y}"
    return {f"Mean of {len(tasks)} tasks": (label, pd.concat(lines))} if lines else {}


@canvas.style()
def plot_thresholds(
    curves: pd.DataFrame, threshold: PerTask, *, ax: Panels = None, colors: Colors = None
) -> Figure:
    """A dot for each seed's steps to the threshold; an open arrow where it never got there."""
    times = time_to_threshold(curves, threshold)
    tasks = dict(list(times.groupby("task")))
    titles = [f"{task}, return {found['threshold'].iloc[0]:,.4g}" for task, found in tasks.items()]
    styles = canvas.styles_of(sorted(times["method"].unique()), colors)
    legend = dict(styles)
    if not times["reached"].all():
        legend["not reached"] = {"color": "grey", "marker": "^", "fillstyle": "none", "ls": ""}
    figure, panels = canvas.panels(titles, legend, ax)
    for found, panel in zip(tasks.values(), panels, strict=True):
        for position, (method, seeds) in enumerate(found.groupby("method")):
            x = position + np.linspace(-0.3, 0.3, len(seeds) + 2)[1:-1]
            reached, steps = seeds["reached"].to_numpy(bool), seeds["real_steps"].to_numpy()
            colour = styles[method]["color"]
            panel.plot(x[reached], steps[reached], "o", color=colour, markersize=5, label=method)
            panel.plot(x[~reached], steps[~reached], "^", color=colour, fillstyle="none")
        top = 1.08 * max(1, found["real_steps"].max())
        panel.set(xticks=[], xlim=(-0.6, position + 0.6), ylim=(0, top), ylabel="real steps")
    return figure


@canvas.style()
def plot_profiles(
    curves: pd.DataFrame,
    budget: PerTask | None = None,
    scales: Scales | None = None,
    *,
    ax: Panels = None,
    colors: Colors = None,
) -> Figure:
    """`performance_profile`, as a line for each method."""
    profiles = performance_profile(curves, budget, scales)
    styles = canvas.styles_of(profiles["method"].unique(), colors)
    figure, [panel] = canvas.panels(["Performance profile"], styles, ax)
    for method, line in profiles.groupby("method"):
        panel.step(line["score"], line["share"], where="post", label=method, **styles[method])
    panel.set(xlabel="normalised return", ylabel="share of runs above it", ylim=(-0.02, 1.02))
    return figure
