"""Tables as people and spreadsheets save them: any separator, title rows, decimal commas."""

import csv
import io
import re
from pathlib import Path

import pandas as pd

from mbrl.analysis.logs.columns import OTHERS, RETURNS, STEPS, Choice, matching, not_found
from mbrl.analysis.logs.numbers import to_numbers
from mbrl.config.files import read_text
from mbrl.errors import InputError

DELIMITERS, TITLE_ROWS = ",;\t|", 50
TEXT = ("task", "method", "status")
TAGS = ["tag", "metric", "key"]  # of a table with one value per row
_AIDS = ["value", "t", "walltime"]
CHART = re.compile(r"(.+) - (.+?)(?<!__MIN)(?<!__MAX)")  # W&B's "RUN - METRIC"


def read_table(path: Path, choice: Choice) -> tuple[pd.DataFrame, str]:
    """The columns that a curve may need, indexed by line number; and the text above the header."""
    text = read_text(path)
    lines = text.split("\n", TITLE_ROWS)[:TITLE_ROWS]
    above, delimiter, header = _find_header(lines, choice, path)
    cells = _cells(text, above + 1, delimiter, header, path)
    words = [name for role in TEXT for name in matching(header, OTHERS[role])]
    words += matching(header, TAGS)[:1]
    counts = (matching(header, STEPS, choice.x) or header[:1] * _is_chart(header))[:1]
    counts += matching(header, ["l"]) * (not counts) + matching(header, ["seeds"])
    returns = matching(header, RETURNS, choice.y)
    needed = returns[:1] or [name for name in header if CHART.fullmatch(name)]
    needed += [name for role in OTHERS.keys() - TEXT for name in matching(header, OTHERS[role])[:1]]
    extras = [name for name in returns[1:] + matching(header, _AIDS) if name not in needed + counts]
    values = [name for name in needed + extras if name not in counts + words]
    wanted = [*dict.fromkeys(counts + values + words)]
    cells = cells[[header.index(name) for name in wanted]].set_axis(wanted, axis=1)
    try:
        numbers = to_numbers(cells.drop(columns=words), counts, extras, delimiter)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    # Our own tables put an apostrophe before what could pass for a formula.
    names = cells[words].replace(r"^'(?=[=+\-@])", "", regex=True)
    return pd.concat([numbers, names], axis=1), "\n".join(lines[:above])


def _is_chart(header: list[str]) -> bool:
    return any(name.endswith("__MIN") for name in header) or (
        len(header) > 1 and all(map(CHART.fullmatch, header[1:]))
    )


def _find_header(lines: list[str], choice: Choice, path: Path) -> tuple[int, str, list[str]]:
    """The first line that names steps and returns: how many are above it, and its cells."""
    widest: list[str] = []
    for above, line in enumerate(lines):
        for delimiter in DELIMITERS:
            [row] = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            header = [cell.strip() for cell in row]
            is_tagged = matching(header, TAGS) and matching(header, ["value"])
            has_returns = matching(header, RETURNS, choice.y) or is_tagged
            has_steps = matching(header, [*STEPS, "l"], choice.x)
            if (has_steps and has_returns) or _is_chart(header):
                return above, delimiter, header
            widest = max(widest, header, key=len)
    raise not_found(
        path, "header that names steps and returns, such as `real_steps,return`", widest
    )


def _cells(text: str, skipped: int, delimiter: str, header: list[str], path: Path) -> pd.DataFrame:
    body = "".join(text.split("\n", skipped)[skipped:])
    width = max(len(header), *(line.count(delimiter) + 1 for line in body.split("\n")))
    options = {
        "dtype": str,
        "na_filter": False,
        "skip_blank_lines": False,
        "skipinitialspace": True,
    }
    if width > len(header) + 1000:
        raise InputError(f"{path} has a line of {width:,} fields under a header of {len(header)}.")
    try:
        padded = io.StringIO(delimiter * (width - 1) + "\n" + body)  # sets the number of columns
        cells = pd.read_csv(padded, sep=delimiter, header=None, **options).fillna("")
    except pd.errors.ParserError as error:
        raise InputError(f"{path} is not a table: {error}") from None
    cells = cells.apply(lambda column: column.str.strip()).set_axis(cells.index + skipped)
    filled = cells != ""
    first, is_name = cells[0], bool(matching(header[:1], [*OTHERS["task"], *OTHERS["method"]]))
    is_label = is_name & ~first.str.startswith("# ") & (filled.sum(axis=1) > 2)  # as "#2 tuned"
    is_header = (cells.iloc[:, : len(header)] == header).all(axis=1)
    cells = cells[filled.any(axis=1) & ~is_header & (is_label | ~first.str.startswith("#"))]
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    if (beyond := (cells.iloc[:, len(header) :] != "").any(axis=1)).any():
        fields = 1 + (cells.loc[beyond.idxmax()] != "")[::-1].idxmax()
        raise InputError(
            f"{path}, line {beyond.idxmax()}: {fields} fields under a header of {len(header)}. "
            "With decimal commas, separate the fields by semicolons."
        )
    return cells
