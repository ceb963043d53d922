"""`--compile`: the functions that take most of a round's time, through torch.compile."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from mbrl.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
COMPILERS = {
    "darwin": "run `xcode-select --install`",
    "win32": "install Visual Studio's C++ tools, and use its developer prompt, which finds cl",
}
_device: ContextVar[str | None] = ContextVar("compiled for", default=None)


def require_compiler() -> None:
    from torch._inductor import config

    if not any(map(shutil.which, filter(None, config.cpp.cxx))):
        advice = COMPILERS.get(sys.platform, "install g++")
        raise InputError(f"--compile needs a C++ compiler: {advice}, or name one in CXX.")


@contextmanager
def compiling(device: torch.device | None) -> Iterator[None]:
    """Inside, `compilable` functions are compiled for the device. With None, they are not."""
    token = _device.set(device.type if device else None)
    try:
        yield
    finally:
        _device.reset(token)


def compilable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """It is compiled anew for each shape, but for the rows that `any_rows` has marked."""

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        if torch.compiler.is_compiling() or (device := _device.get()) is None:
            return function(*arguments, **named)
        result: Result = _compiled(function, device)(*arguments, **named)
        # A CUDA graph writes each call's results into the same memory.
        return tree_map_only(Tensor, Tensor.clone, result) if device == "cuda" else result

    return call


def any_rows(*columns: Any) -> None:
    """These get one kernel for any number of rows, so no result depends on the calls before it."""
    if not torch.compiler.is_compiling() and _device.get() is not None:
        tree_map_only(Tensor, lambda rows: torch._dynamo.maybe_mark_dynamic(rows, 0), columns)


@cache
def _compiled(function: Callable[..., Any], device: str) -> Callable[..., Any]:
    mode = "reduce-overhead" if device == "cuda" else None
    return torch.compile(function, dynamic=False, mode=mode)
