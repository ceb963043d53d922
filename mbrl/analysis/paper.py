"""A paper's table: tasks by methods, at one budget."""

import copy
import html
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.io.formats.style import Styler

from mbrl.analysis.comparisons import published_at
from mbrl.analysis.measures import GROUP, PerTask, return_at
from mbrl.analysis.resampling import t_factor
from mbrl.analysis.tables import latex_text, markdown_text
from mbrl.errors import InputError, unknown

ERRORS = {"sem": "standard error", "sd": "standard deviation", "ci": "95% margin"}
MAX_EXTRA_DIGITS = 6


class PaperTable(Styler):  # type: ignore[misc]
    """Its cells and names stay text in HTML, LaTeX (for booktabs) and Markdown."""

    is_best: pd.DataFrame

    def to_latex(self, *args: Any, **options: Any) -> Any:
        own = copy.deepcopy(self).format(latex_text).format_index(latex_text)
        own.format_index(latex_text, axis=1).set_caption(latex_text(self.caption))
        align = "l" + "r" * len(self.columns)
        defaults = {"convert_css": True, "hrules": True, "column_format": align}
        return Styler.to_latex(own, *args, **defaults | options)

    def to_html(self, *args: Any, **options: Any) -> Any:
        own = copy.deepcopy(self).set_caption(html.escape(self.caption))
        return Styler.to_html(own, *args, **options)

    def to_markdown(self) -> str:
        cells = self.data.mask(self.is_best, "**" + self.data + "**")
        cells = cells.rename(index=markdown_text, columns=markdown_text)
        return f"{cells.to_markdown(disable_numparse=True)}\n\n{markdown_text(self.caption)}\n"


def paper_table(
    curves: pd.DataFrame, budget: PerTask | None = None, error: str = "sem"
) -> PaperTable:
    """Mean ± error over seeds, with each task's highest mean in bold.

    The budget is by default the most steps that all of a task's complete runs have reached.
    `error` is "sem", "sd" or "ci". Published means are interpolated at the same budget.
    """
    if error not in ERRORS:
        raise unknown("error", error, ERRORS)
    if (seeds := return_at(curves, budget)).empty:
        raise InputError("There are only published means, and no runs to make a table of.")
    budgets = dict(seeds.groupby("task")["budget"].first())
    own = seeds.groupby(GROUP)["return"].agg(**{"return": "mean"}, sd="std", seeds="count")
    theirs = published_at(curves, budgets).dropna(subset="return")
    theirs["method"] = [f"{method} (published)" for method in theirs["method"]]
    found = pd.concat([own.reset_index(), theirs]).set_index(GROUP).astype(float)
    factor = {"sd": np.sqrt(found["seeds"]), "ci": t_factor(found["seeds"] - 1)}.get(error, 1)
    methods = found.index.unique("method")
    means, margins = (
        column.unstack().reindex(columns=methods).rename_axis(index=None, columns=None)
        for column in (found["return"], factor * found["sd"] / np.sqrt(found["seeds"]))
    )
    if len(steps := set(budgets.values())) > 1:
        means.index = margins.index = [f"{task} ({budgets[task]:,.0f})" for task in means.index]
    cells = means.apply(lambda row: _cells(row, margins.loc[row.name]), axis=1)
    at = f"{steps.pop():,.0f} real steps" if len(steps) == 1 else "the real steps in brackets"
    caption = " ".join([f"Mean ± {ERRORS[error]} over seeds, at {at}.", *_odd_seeds(seeds)])
    table = PaperTable(cells, caption=caption, escape="html")
    table.is_best = means.eq(means.max(axis=1), axis=0)
    bold = np.where(table.is_best, "font-weight: bold", "")
    table.apply(lambda _: bold, axis=None)
    table.format_index(escape="html").format_index(escape="html", axis=1)
    return table


def _odd_seeds(seeds: pd.DataFrame) -> Iterator[str]:
    """A sentence for each cell whose seeds did not all run to the budget."""
    for (task, method), own in seeds.groupby(GROUP):
        missing, crashed = own["return"].isna(), own["status"].eq("failed") & own["return"].notna()
        for count, fate in ((missing.sum(), "left out"), (crashed.sum(), "crashed")):
            if count:
                yield f"Of the {len(own)} seeds of {method} on {task}, {count} {fate}."


def _cells(means: pd.Series, margins: pd.Series) -> pd.Series:
    """With three digits for the row's largest mean, or as many as tell its means apart."""
    size, known = means.abs().max(), means.dropna()
    decimals = max(0, 2 - math.floor(math.log10(size))) if size > 0 else 0
    finest = decimals + MAX_EXTRA_DIGITS
    while decimals < finest and known.round(decimals).nunique() < known.round(finest).nunique():
        decimals += 1
    mean, margin = (each.map(f"{{:,.{decimals}f}}".format) for each in (means, margins))
    return mean.mask(margins.notna(), mean + " ± " + margin).where(means.notna(), "–")
