"""The report's tables, and their forms as files. A run's name stays text in every one."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from mbrl.analysis import measures
from mbrl.analysis.comparisons import published_at
from mbrl.analysis.measures import GROUP
from mbrl.analysis.resampling import bootstrap, mean


def final_returns(curves: pd.DataFrame) -> pd.DataFrame:
    """Per task and method, at the most steps that all its complete seeds have reached.

    A crashed seed counts with its task's lowest return. One that is on its way is left out.
    Published means are at the steps that all the task's methods have reached.
    """
    rows = []
    for (task, method), group in measures.seeded(curves).groupby(GROUP):
        steps = measures.common_budgets(group)[task]
        seeds = measures.return_at(group, steps)
        returns = seeds["return"].dropna()
        value, low, high = bootstrap(mean, [returns]) if len(returns) else (math.nan,) * 3
        status = seeds["status"].where(seeds["status"] != "complete", "short")
        odd = seeds["return"].isna() | (seeds["status"] != "complete")
        notes = [
            f"{name}: seed {', '.join(map(str, found['seed']))}"
            for name, found in seeds[odd].groupby(status[odd])
        ]
        if (longest := group["real_steps"].max()) > 1.05 * steps:
            notes.append(f"the longest seed has {longest:,.0f} steps")
        cpu = group.loc[group["real_steps"] == steps, "cpu_seconds"].mean()
        row = {"task": task, "method": method, "real_steps": steps, "return": value}
        row |= {"low": low, "high": high, "worst": returns.min()}
        row |= {"counted": len(returns), "seeds": len(seeds), "cpu_seconds": cpu}
        rows.append(row | {"note": "; ".join(notes)})
    columns = ["real_steps", "return", "low", "high", "worst", "counted", "seeds", "cpu_seconds"]
    published = published_at(curves, measures.common_budgets(curves)).dropna(subset="return")
    if not rows:
        published = curves.groupby(GROUP).tail(1)
    rows += published.assign(note="published mean", cpu_seconds=math.nan).to_dict("records")
    return pd.DataFrame(rows).reindex(columns=[*GROUP, *columns, "note"])


def efficiency(curves: pd.DataFrame, thresholds: Mapping[str, float]) -> pd.DataFrame:
    """Medians over seeds, where one that never reached the threshold counts as infinite."""
    times = measures.time_to_threshold(curves, thresholds)
    times = times.astype({"real_steps": float, "cpu_seconds": float})
    times.loc[~times["reached"], ["real_steps", "cpu_seconds"]] = np.inf
    areas = measures.area_under_curve(curves)
    times[["budget", "area"]] = areas[["budget", "area"]]
    return times.groupby(GROUP, as_index=False).agg(
        threshold=("threshold", "first"),
        reached=("reached", "sum"),
        seeds=("seed", "size"),
        real_steps=("real_steps", "median"),
        cpu_seconds=("cpu_seconds", "median"),
        area=("area", "mean"),
        area_seeds=("area", "count"),
        budget=("budget", "first"),
    )


def _format(value: object) -> str:
    if isinstance(value, str):
        return re.sub(r"[\x00-\x1f\x7f]", " ", value)
    number = math.nan if pd.isna(value) else float(value)  # type: ignore[arg-type]
    if not math.isfinite(number):
        return "not reached" if number > 0 else "–"
    return f"{number:,.0f}" if abs(number) >= 100 or number.is_integer() else f"{number:.3g}"


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """All text, with `low` and `high` as one interval."""
    text = table.astype(object).map(_format)
    if "low" in text:
        has_width = table["low"] < table["high"]  # equal seeds say nothing of the spread
        text["low"] = (text["low"] + " to " + text.pop("high")).where(has_width, "–")
    text = text.rename(columns={"low": "95% interval"})
    return text.rename(columns=lambda name: name.replace("_", " ").replace("cpu", "CPU"))


def to_csv(table: pd.DataFrame, path: Path) -> None:
    def as_text(value: object) -> object:  # a spreadsheet would run it as a formula
        is_formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
        return f"'{value}" if is_formula else value

    text_columns = table.select_dtypes(exclude=["number", "bool"])
    table.assign(**text_columns.map(as_text)).to_csv(path, index=False, lineterminator="\n")


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)


def to_markdown(text: pd.DataFrame) -> str:
    return f"{text.map(markdown_text).to_markdown(index=False, disable_numparse=True)}\n"


_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, either would be read as its argument
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
}


def latex_text(text: str) -> str:
    """Styler's own escaping leaves some of these."""
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text.translate(str.maketrans(_LATEX)))


def to_latex(text: pd.DataFrame) -> str:
    """For the booktabs package."""
    align = "".join("l" if name in (*GROUP, "note", "source") else "r" for name in text.columns)
    return str(
        text.style.hide()
        .format(latex_text)
        .format_index(latex_text, axis=1)
        .to_latex(column_format=align, hrules=True)
    )
