"""Keeps released keyword arguments working under their new names."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def formerly(**new_names: str) -> Callable[[Function], Function]:
    """`@formerly(old="new")` lets a function take `old=` for its `new=`."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call(*args: Any, **named: Any) -> Any:
            if not named:  # the usual call, which must stay quick
                return function(*args)
            return function(*args, **{new_names.get(name, name): v for name, v in named.items()})

        return cast(Function, call)

    return decorate
