"""Numbers with either decimal mark, and with or without grouped thousands."""

import math
import re

from mbrl.config.values import parse_number
from mbrl.errors import InputError

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand, or about one


def _plain(cell: str) -> str:
    return re.sub(r"[\s'’]", "", cell).replace("−", "-")


def decimal_mark(cells: list[tuple[int, str]], delimiter: str) -> str:
    """One mark holds for a whole file. The cells come with their line numbers."""
    doubtful = []
    for line, cell in cells:
        marks = re.findall(r"[.,]", _plain(cell))
        if _EITHER.fullmatch(_plain(cell)):
            doubtful.append((line, cell))
        elif marks:  # a mark that repeats groups thousands
            return marks[-1] if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]
    for line, cell in doubtful:
        if delimiter == ";" or (delimiter != "," and "," in cell):
            raise InputError(
                f"line {line}: {cell!r} could have decimals or thousands. Save the file without "
                "thousands separators, with commas between fields and points for decimals."
            )
    return "."


def read_number(cell: str, mark: str, line: int) -> float:
    text = _plain(cell)
    if text.lower() in _MISSING:
        return math.nan
    grouping = "," if mark == "." else "."
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{mark}]\d*)?", text):
        text = text.replace(grouping, "")
    value = text if grouping in text else parse_number(text.replace(mark, "."))
    if isinstance(value, str) or abs(value) > 1e300:
        raise InputError(f"line {line}: {cell!r} is not a number with the decimal mark {mark!r}.")
    return float(value)
