"""Other people's curves, in CSV files as people and spreadsheets save them."""

import csv
import io
import math
import re
import unicodedata
from pathlib import Path

import pandas as pd

from mbrl.analysis.numbers import decimal_mark, read_number
from mbrl.config.files import decode_text
from mbrl.errors import InputError

_NAMES = {
    "real_steps": "realsteps steps step timesteps timestep totaltimesteps envsteps globalstep",
    "return": "return returns meanreturn evalreturn episodereturn reward meanreward value r",
    "task": "task env envid environment",
    "method": "method algorithm algo",
    "seed": "seed",
    "status": "status",
    "cpu_seconds": "cpuseconds",
    "sd": "sd sdreturn",
    "seeds": "seeds",
    "length": "l",  # Stable-Baselines3's monitor.csv
}
_TEXT = ("task", "method", "status")
_WHOLE = ("real_steps", "seed", "seeds", "length")
Lines = list[tuple[int, list[str]]]  # with their numbers


def read_curves(path: Path) -> pd.DataFrame:
    """Without a task or a method in the file, its name stands for the method."""
    text = unicodedata.normalize("NFC", decode_text(path.read_bytes()))  # é is one name
    delimiter, columns, lines = _find_table(text, path)
    cells = {
        name: [(number, _cell(row, index)) for number, row in lines]
        for name, index in columns.items()
    }
    numeric = [cell for name in cells if name not in _TEXT for cell in cells[name]]
    try:
        mark = decimal_mark(numeric, delimiter)
        table = pd.DataFrame({name: _column(name, found, mark) for name, found in cells.items()})
    except InputError as error:
        raise InputError(f"{path}, {error}") from None

    defaults = {"task": "unnamed task", "method": path.stem, "cpu_seconds": math.nan}
    if "real_steps" not in table:
        table["real_steps"] = table["length"].cumsum()
        defaults |= _monitor_names(text, path)
    if "seeds" in table and "seed" not in table:
        table["seed"] = math.nan
    defaults["status"] = "complete"
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    repeated = table.duplicated([k for k in ("task", "method", "seed", "real_steps") if k in table])
    if repeated.any():
        raise InputError(
            f"{path}, line {lines[repeated.argmax()][0]}: this step of this run appears twice. "
            "If the file holds several runs, tell them apart in task, method and seed columns."
        )
    return table


def _find_table(text: str, path: Path) -> tuple[str, dict[str, int], Lines]:
    """The delimiter, each known column's position, and the lines below the header."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, row) for row in reader if "".join(row).strip()]
        except csv.Error:
            continue
        for position, (_, header) in enumerate(lines[:50]):
            columns = _columns(header)
            if "return" in columns and columns.keys() & {"real_steps", "length"}:
                body = [(n, row) for n, row in lines[position + 1 :] if row != header]
                body = [(n, row) for n, row in body if not row[0].startswith("#")]
                _check_widths(body, header, max(columns.values()) + 1, path)
                return delimiter, columns, body
    raise InputError(
        f"{path} has no header that names steps and returns, such as `real_steps,return`."
    )


def _columns(header: list[str]) -> dict[str, int]:
    plain = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    found = {
        name: [plain.index(alias) for alias in aliases.split() if alias in plain]
        for name, aliases in _NAMES.items()
    }
    return {name: positions[0] for name, positions in found.items() if positions}


def _check_widths(body: Lines, header: list[str], needed: int, path: Path) -> None:
    if not body:
        raise InputError(f"{path} has a header but no rows.")
    for number, row in body:
        if "".join(row[len(header) :]).strip() or len(row) < min(2, needed):
            raise InputError(
                f"{path}, line {number}: {len(row)} fields under a header of {len(header)}. "
                "With decimal commas, separate the fields by semicolons."
            )


def _cell(row: list[str], index: int) -> str:
    return row[index].strip() if index < len(row) else ""


def _column(name: str, cells: list[tuple[int, str]], mark: str) -> list[str] | list[float]:
    if name in _TEXT:  # our own tables put an apostrophe before what could pass for a formula
        if blank := [number for number, cell in cells if not cell]:
            raise InputError(f"line {blank[0]}: the {name} is empty.")
        return [re.sub(r"^'(?=[=+\-@])", "", cell) for _, cell in cells]
    values = [read_number(cell, mark, number) for number, cell in cells]
    for (number, cell), value in zip(cells, values, strict=True):
        if name in _WHOLE and not (value.is_integer() and 0 <= value < 1e15):
            raise InputError(f"line {number}: {name} must be a whole number, not {cell!r}.")
    return values


def _monitor_names(text: str, path: Path) -> dict[str, str]:
    """A monitor.csv names its task in a comment; its folder stands for the method."""
    match = re.search(r'env_id"+: *"+([^"]+)"', text.partition("\n")[0])
    task = match[1] if match and match[1] != "None" else "unnamed task"
    return {"task": task, "method": f"{path.resolve().parent.name} (training episodes)"}
