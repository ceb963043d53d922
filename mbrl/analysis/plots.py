"""The report's figures."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mbrl.analysis.canvas import Style, grid, log_axis
from mbrl.analysis.measures import GROUP, RUN, mean_curves

Styles = Mapping[str, Style]
DASHES = ("-", "--", ":", "-.")
MAX_POINTS = 100


class Panel(NamedTuple):
    label: str
    pattern: str  # of the metrics that it shows
    log: bool = False


def return_figure(curves: pd.DataFrame, styles: Styles, x: str = "real_steps") -> Figure | None:
    """Means with 95% bands. Published means are dashed, beside the task that has their name."""
    means = mean_curves(curves, x)
    published = curves[curves["seed"].isna()].dropna(subset=x)
    tasks = list(means["task"].unique()) or list(published["task"].unique())
    if not tasks:
        return None
    published = published[published["task"].isin([*tasks, *map(_unversioned, tasks)])]
    legend = {}
    for method, found in means.groupby("method"):
        seeds = found.groupby("task")["seeds"].max()
        count = "–".join(map(str, sorted({seeds.min(), seeds.max()})))
        legend[f"{method} ({count} seed{'s' * (count != '1')})"] = styles[method]
    dashed = {m: Style(styles[m], linestyle="--", linewidth=1) for m in published["method"]}
    figure, panels = grid(tasks, legend | {f"{m} (published)": look for m, look in dashed.items()})

    for task, panel in zip(tasks, panels, strict=True):
        own = means[means["task"] == task]
        for method, line in own.groupby("method"):
            # Faint where some seeds have no data, since the mean there is of fewer runs.
            whole, look = line[line["seeds"] == line["seeds"].max()], styles[method]
            panel.plot(line[x], line["mean"], **Style(look, alpha=0.35, linewidth=0.8))
            panel.plot(whole[x], whole["mean"], **_visible(look, len(whole)))
        others = published[published["task"].isin([task, _unversioned(task)])]
        for method, line in others.groupby("method"):
            line = line[line[x] <= own[x].max()] if len(own) else line
            panel.plot(line[x], line["return"], **dashed[method])
        low, high = panel.get_ylim()  # the band of two seeds can be many times the data's range
        panel.set_ylim(low - 0.1 * (high - low), high + 0.15 * (high - low))
        for method, line in own[own["seeds"] > 1].groupby("method"):
            band = line[line["seeds"] == line["seeds"].max()]
            colour = styles[method]["color"]
            panel.fill_between(band[x], band["low"], band["high"], color=colour, alpha=0.12, lw=0)
        panel.set(xlabel="real steps" if x == "real_steps" else "CPU seconds", ylabel="return")
    return figure


def _visible(look: Style, points: int) -> Style:
    return Style(look, marker="o") if points == 1 else look


def _unversioned(task: str) -> str:
    return re.sub(r"-v\d+$", "", task)


def threshold_figure(times: pd.DataFrame, styles: Styles) -> Figure:
    """A dot per seed; an open arrow where its run ended without reaching the threshold."""
    tasks = dict(list(times.groupby("task")))
    titles = [f"{task}, return {found['threshold'].iloc[0]:,.4g}" for task, found in tasks.items()]
    legend = {method: styles[method] for method in sorted(times["method"].unique())}
    if not times["reached"].all():
        legend["not reached"] = {"color": "grey", "marker": "^", "fillstyle": "none", "ls": ""}
    figure, panels = grid(titles, legend)
    for found, panel in zip(tasks.values(), panels, strict=True):
        for position, (method, seeds) in enumerate(found.groupby("method")):
            x = position + np.linspace(-0.3, 0.3, len(seeds) + 2)[1:-1]
            reached, steps = seeds["reached"].to_numpy(bool), seeds["real_steps"].to_numpy()
            colour = styles[method]["color"]
            panel.plot(x[reached], steps[reached], "o", color=colour, markersize=5)
            panel.plot(x[~reached], steps[~reached], "^", color=colour, fillstyle="none")
        top = 1.08 * max(1, found["real_steps"].max())
        panel.set(xticks=[], xlim=(-0.6, position + 0.6), ylim=(0, top), ylabel="real steps")
    return figure


def metric_figure(metrics: pd.DataFrame, styles: Styles, wanted: Sequence[Panel]) -> Figure | None:
    """Means over seeds against real steps. Several metrics in one panel differ by their dashes."""
    cells = []
    legend: dict[str, Style] = {}
    dashes: dict[str, str] = {}
    for task, runs in metrics.groupby("task"):
        for spec in wanted:
            names = [name for name in runs if re.fullmatch(spec.pattern, name)]
            means = runs.groupby(["method", "real_steps"])[names].mean().dropna(how="all")
            means = means.where(means > 0).dropna(how="all") if spec.log else means
            if means.size:
                cells.append((task, spec, means))
                legend |= {method: styles[method] for method in means.index.unique("method")}
                if len(names) > 1:
                    dashes |= {name: DASHES[index % 4] for index, name in enumerate(names)}
    if not cells:
        return None
    legend |= {name: {"color": "grey", "linestyle": dash} for name, dash in dashes.items()}
    columns = 4 if len(wanted) in (2, 4) else 3
    figure, panels = grid([task for task, *_ in cells], legend, columns)
    for (_, spec, means), panel in zip(cells, panels, strict=True):
        for method, lines in means.groupby("method"):
            for name in lines:
                line = _thinned(lines[name].dropna().droplevel("method"))
                look = styles[method] | {"linestyle": dashes.get(name, "-"), "linewidth": 1}
                panel.plot(line, **_visible(look, len(line)))
        if spec.log:
            log_axis(panel)
        panel.set(xlabel="real steps", ylabel=spec.label)
    return figure


def _thinned(line: pd.Series) -> pd.Series:
    """Means of neighbouring points, where there are too many to read."""
    blocks = np.arange(len(line)) // max(1, len(line) // MAX_POINTS)
    means = line.reset_index().groupby(blocks).mean()
    return means.set_index("real_steps")[line.name]


def phase_figure(metrics: pd.DataFrame, styles: Styles) -> Figure | None:
    """CPU seconds per phase, as means over seeds."""
    names = {
        f"time/{p}_seconds": p
        for p in ("collect", "model", "real", "cyber", "vg", "tracking", "eval")
    }
    phases = [name for name in names if name in metrics]
    if not phases:
        return None
    totals = metrics.groupby(RUN)[phases].last().fillna(0).groupby(GROUP).mean()
    tasks = list(totals.index.unique("task"))
    figure, panels = grid(tasks, {m: styles[m] for m in totals.index.unique("method")})
    for task, panel in zip(tasks, panels, strict=True):
        table = totals.loc[task]
        width = 0.8 / len(table)
        for position, (method, seconds) in enumerate(table.iterrows()):
            x = np.arange(len(phases)) - 0.4 + width * (position + 0.5)
            panel.bar(x, seconds, width, color=styles[method]["color"])
        panel.set_xticks(range(len(phases)), [names[name] for name in phases], fontsize=7)
        panel.set(ylabel="CPU seconds")
    return figure
