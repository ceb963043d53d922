"""The kinds of value that settings hold, and the ways people type them."""

import ast
import math
import os
import re
import tomllib
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from mbrl.config.references import Reference

_NUMBER = re.compile(r"([+-]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?)([km]?)", re.IGNORECASE)
_SUFFIXES = {"": 1, "k": 1000, "m": 1_000_000}


def parse_number(value: Any) -> Any:
    """Reads `50_000`, `5e4` and `50k`; leaves other values for their type to judge."""
    if isinstance(value, bool):
        raise ValueError("expected a number")
    if not isinstance(value, str) or not (match := _NUMBER.fullmatch(value.strip())):
        return value
    number = Decimal(match[1].replace("_", "")) * _SUFFIXES[match[2].lower()]
    return int(number) if number == int(number) else float(number)


def parse_literal(text: str) -> Any:
    """A flag's value where no type is known: what it looks like in Python or TOML, else text."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError):
        return ast.literal_eval(_Words().visit(ast.parse(text.strip(), mode="eval")))
    with suppress(tomllib.TOMLDecodeError):
        spelled = re.sub(r"(?i)\b(true|false)\b", lambda word: word[0].lower(), text)
        if isinstance(value := tomllib.loads(f"value = {spelled}")["value"], list | dict):
            return value
    return text


class _Words(ast.NodeTransformer):
    """Reads these words in any letter case, and refuses constants that no file could keep."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        words = {"true": True, "false": False, "none": None, "null": None, "nan": math.nan}
        words |= dict.fromkeys(("inf", "infinity"), math.inf)
        return ast.Constant(words[node.id.lower()]) if node.id.lower() in words else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if not isinstance(node.value, str | int | float | None):
            raise ValueError(node.value)
        return node


def _parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item for item in re.split(r"[,\s]+", value.strip("[]() ")) if item]
    return value if isinstance(value, list | tuple) else [value]


def _split(value: Any) -> Any:
    """At commas only, since a tag may hold spaces."""
    return [*filter(None, map(str.strip, value.split(",")))] if isinstance(value, str) else value


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _check_ramp(ramp: tuple[float, ...]) -> tuple[float, ...]:
    if len(ramp) == 3 and (ramp[2] <= 0 or (ramp[2] > 1 and ramp[2] % 1)):
        raise ValueError(
            "a ramp's third value is the share of the run that it takes, in (0, 1], "
            "or else a whole number of decisions"
        )
    return ramp


def _check_ends(ramp: tuple[float, ...]) -> tuple[float, ...]:
    if min(ramp[:2]) < 0:
        raise ValueError("must not be negative")
    return ramp


_number, _list = BeforeValidator(parse_number), BeforeValidator(_parse_list)

Count = Annotated[int, Field(ge=0, le=10**12), _number]
Size = Annotated[int, Field(ge=1, le=10**12), _number]
Number = Annotated[float, Field(allow_inf_nan=False), _number]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), _number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _number]
Fraction = Annotated[float, Field(ge=0, le=1), _number]
Layers = Annotated[tuple[Size, ...], Field(min_length=1, max_length=32), _list]
Tags = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=64)], ...], BeforeValidator(_split)
]
PathText = Annotated[str, BeforeValidator(_path_as_text)]
PathReference = Annotated[Reference, BeforeValidator(_path_as_text)]
Names = Annotated[tuple[Reference, ...], _list]
Levels = Annotated[tuple[Fraction, Fraction], _list]
SignedRamp = Annotated[
    tuple[Number, ...], Field(min_length=1, max_length=3), _list, AfterValidator(_check_ramp)
]
Ramp = Annotated[SignedRamp, AfterValidator(_check_ends)]


class Moment(float):
    """The share of a run that is spent, which also knows how many decisions that is."""

    decisions: float


def annealed(ramp: tuple[float, ...], progress: float) -> float:
    """The value of `constant`, `[start, end]` or `[start, end, until]` at a share of the run.

    An `until` above 1 counts decisions. Given a plain number, such a ramp spans the whole run.
    """
    if len(ramp) == 1:
        return ramp[0]
    until = ramp[2] if len(ramp) == 3 else 1.0
    if until > 1:
        progress, until = (progress.decisions, until) if type(progress) is Moment else (progress, 1)
    return ramp[0] + (ramp[1] - ramp[0]) * min(1.0, progress / until)
