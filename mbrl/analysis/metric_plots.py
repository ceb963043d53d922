"""The report's figures of what the runs logged."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mbrl.analysis.canvas import Style, Styles, grid, log_axis, visible
from mbrl.analysis.measures import GROUP, RUN

DASHES = ("-", "--", ":", "-.")
MAX_POINTS = 40


class Panel(NamedTuple):
    label: str
    pattern: str  # of the metrics that it shows
    log: bool = False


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
                panel.plot(line, **visible(look, len(line)))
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
