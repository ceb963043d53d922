"""The errors that reach a user as one message."""

import importlib.util
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

MAX_LISTED = 30  # choices in a message


class InputError(ValueError):
    """What was asked for cannot be done; the command exits with status 2."""


class NeedsState(InputError):
    """The task shows images, and the method has no model that makes a state of them."""


class RunError(RuntimeError):
    """A run that had started could not go on; the command exits with status 1."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run; the command exits with status 128 + `signal`."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest ones that do."""
    spelled = {choice.lower(): choice for choice in choices}
    nearest = [each for each in spelled if each.endswith(f".{name.lower()}")][:5]
    nearest = nearest or get_close_matches(name.lower(), spelled)
    if not nearest and len(spelled) > MAX_LISTED:
        nearest = get_close_matches(name.lower(), spelled, cutoff=0)
    if nearest:
        hint = f"Did you mean {' or '.join(spelled[match] for match in nearest)}?"
    else:
        hint = f"Choose from: {', '.join(spelled.values())}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def import_extra(module: str, extra: str) -> Any:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"This needs {module}, from the `{extra}` extra: pip install '.[{extra}]'."
        )
    return importlib.import_module(module)
