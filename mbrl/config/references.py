"""Settings that stand for code: `module:name`, or an object passed from Python."""

import importlib
import inspect
from typing import Annotated, Any, Self

from pydantic import WrapValidator

from mbrl.errors import InputError, describe
from mbrl.process_state import working_directory_on_path

FROM_PYTHON = "python:"  # marks a setting whose value was an object, and so cannot be imported
ARRAYS = f"{FROM_PYTHON}arrays"  # data that was given as a dict


class Given(str):
    """An object's name, as files record it. In memory it still carries the object."""

    value: Any

    def __new__(cls, value: Any, name: str = "") -> Self:
        named = getattr(value, "func", value)  # a functools.partial has no name of its own
        name = name or FROM_PYTHON + getattr(named, "__name__", type(named).__name__)
        given = super().__new__(cls, name)
        given.value = value
        return given

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _keep_given(value: Any, as_text: Any) -> Any:
    if isinstance(value, Given):
        return value
    return Given(value) if callable(value) else as_text(value)


Reference = Annotated[str, WrapValidator(_keep_given)]


def is_object(reference: str) -> bool:
    return isinstance(reference, Given) or reference.startswith(FROM_PYTHON)


def import_module(name: str) -> Any:
    """Imports a user's module, looking in the working directory too."""
    try:
        with working_directory_on_path():
            return importlib.import_module(name)
    except Exception as error:
        raise InputError(f"Could not import {name!r}: {describe(error)}") from error


def import_object(reference: str) -> Any:
    """The object that a reference stands for."""
    if isinstance(reference, Given):
        return reference.value
    module, _, name = reference.partition(":")
    if reference.startswith(FROM_PYTHON):
        raise InputError(
            f"{name} was passed to mbrl.train as an object, so it cannot be found by name. "
            "Pass it again in Python, as to mbrl.train, mbrl.resume or mbrl.evaluate."
        )
    found = import_module(module)
    if not hasattr(found, name):
        raise InputError(f"Module {module!r} has no {name!r}; write a reference as module:name.")
    return getattr(found, name)


def import_subclass(reference: str, base: type) -> Any:
    found, name = import_object(reference), reference.removeprefix(FROM_PYTHON)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} is not a complete subclass of {base.__name__}: give the class.")
    if inspect.isabstract(found):
        missing = " and ".join(sorted(vars(found)["__abstractmethods__"]))
        raise InputError(
            f"{name} is not a complete subclass of {base.__name__}: it lacks {missing}."
        )
    return found
