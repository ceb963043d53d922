"""Numbers with either decimal mark, and with or without grouped thousands."""

import math
import re

import numpy as np
import pandas as pd

from mbrl.config.values import parse_number
from mbrl.errors import InputError

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand, or about one


def to_numbers(
    cells: pd.DataFrame, counts: list[str], extras: list[str], delimiter: str
) -> pd.DataFrame:
    """The cells are indexed by line number. `counts` names the columns of whole numbers.

    In `extras`, which a curve can do without, what is no number counts as missing.
    """
    mark = _decimal_mark(cells.drop(columns=extras), counts, delimiter)
    numbers = {}
    for name, column in cells.items():
        quick = pd.to_numeric(column, errors="coerce").astype(float)
        if name in extras:
            numbers[name] = pd.to_numeric(column.str.replace(mark, "."), errors="coerce").astype(
                float
            )
            continue
        is_odd = ~np.isfinite(quick) | (mark == ",")
        quick[is_odd] = [_number(cell, mark, line) for line, cell in column[is_odd].items()]
        numbers[name] = quick
    return pd.DataFrame(numbers)


def _plain(cell: str) -> str:
    return re.sub(r"[\s'’]", "", cell).replace("−", "-")


def _decimal_mark(cells: pd.DataFrame, counts: list[str], delimiter: str) -> str:
    """One mark holds for a whole file."""
    doubtful: dict[str, tuple[int, str]] = {}
    for name, column in cells.items():
        for line, cell in column[column.str.contains(r"[.,]")].items():
            if not _EITHER.fullmatch(_plain(cell)):  # a mark that repeats groups thousands
                marks = re.findall(r"[.,]", cell)
                return str(marks[-1] if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","])
            doubtful.setdefault(name, (line, cell))
    for name in (name for name in counts if name in doubtful):  # steps have no decimals
        if "," in doubtful[name][1]:
            return "."
        if delimiter == ";" or not cells[name].str.contains(".", regex=False).all():
            return ","
    for name, (line, cell) in doubtful.items():
        if delimiter == ";" or "," in cell or name in counts:
            raise InputError(
                f"line {line}: {cell!r} could have decimals or thousands. Save the file without "
                "thousands separators, with commas between fields and points for decimals."
            )
    return "."


def _number(cell: str, mark: str, line: int) -> float:
    text = _plain(cell)
    if text.lower() in _MISSING:
        return math.nan
    if text.lower() in ("true", "false"):  # a success
        return float(text.lower() == "true")
    grouping = "," if mark == "." else "."
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{mark}]\d*)?", text):
        text = text.replace(grouping, "")
    value = text if grouping in text else parse_number(text.replace(mark, "."))
    if isinstance(value, str) or abs(value) > 1e300:
        raise InputError(f"line {line}: {cell!r} is not a number with the decimal mark {mark!r}.")
    return float(value)
