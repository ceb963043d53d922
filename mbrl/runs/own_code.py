"""Noticing that a user's classes have been edited since their run began. Imports no torch.

The fingerprint is of the loaded bytecode, since a class in a notebook has no source file. So
comments, docstrings and layout do not count.
"""

import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mbrl.config import Config
from mbrl.config.references import FROM_PYTHON, Given, import_object
from mbrl.errors import InputError
from mbrl.store.folder import Run, update_info
from mbrl.tasks.fingerprint import edited

# A task and its functions are known by their behaviour instead.
_PARTS = ("model.kind", "agent.policy", "learner.kind", "schedule.kind", "options.rewards")
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_BOOKKEEPING = ("__doc__", "__module__", "__qualname__", "__firstlineno__", "_abc_impl")
Code = dict[str, Any]  # as run.json holds it


def fingerprint(config: Config) -> Code:
    """A digest of each class, function and constant of the user's that the run's parts reach."""
    references = (attrgetter(key)(config) for key in _PARTS)
    parts = {
        key: import_object(reference)
        for key, reference in zip(_PARTS, references, strict=True)
        if isinstance(reference, Given) or (":" in reference and FROM_PYTHON not in reference)
    }
    walk = _Walk({_package(part) for part in parts.values()})
    for key, part in parts.items():
        walk.note(key, part)
    return {"python": sys.implementation.cache_tag, "digests": walk.digests} if parts else {}


def check_code(run: Run, config: Config, accept_edits: bool) -> None:
    """Refuses to go on with edited code, or records that the user has accepted it."""
    info, now = run.info, fingerprint(config)
    made = info.get("made", {})
    if not (names := edited(made.get("code"), now)):
        return
    if not accept_edits:
        raise InputError(
            f"Your code has changed since {run.path} began: {', '.join(names[:8])}. Start anew "
            "with `mbrl train --overwrite` or another --out, or go on regardless with "
            "--accept-edits, which the run records. In Python: overwrite=True, accept_edits=True."
        )
    steps = max((row["real_steps"] or 0 for row in run.metrics), default=0)
    edits = [*info.get("edits", []), {"real_steps": steps, "changed": names}]
    update_info(run, made=made | {"code": now}, edits=edits)


def forget_variables(run: Run, config: Config, before: Code) -> None:
    """A value that changed while the run trained, such as a counter, is state and not code."""
    made = run.info.get("made", {})
    if (variables := edited(before, fingerprint(config))) and made.get("code"):
        kept = {k: v for k, v in made["code"]["digests"].items() if k not in variables}
        update_info(run, made=made | {"code": made["code"] | {"digests": kept}})


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(module).partition(".")[0]


class _Walk:
    """Follows the names that the user's code refers to. Libraries count by their names alone."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages  # the parts' own, even where these are installed
        self.digests: dict[str, str] = {}
        self.seen: set[int] = set()

    def note(self, name: str, value: Any) -> None:
        self._record(name, self._describe(value))

    def _record(self, name: str, description: Any) -> None:
        text = self.digests.get(name, "") + repr(description)  # two lambdas may share a name
        self.digests[name] = hashlib.sha256(text.encode()).hexdigest()[:12]

    def _is_own(self, value: Any) -> bool:
        package = _package(value)
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        is_library = package in sys.stdlib_module_names or file.startswith(_LIBRARIES)
        return package != "mbrl" and (package in self.packages or not is_library)

    def _describe(self, value: Any, depth: int = 0) -> Any:
        """Plain data that is equal in every process."""
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, property):
            value = value.fget
        elif isinstance(value, functools.cached_property):
            value = value.func
        elif isinstance(value, functools.partial):
            value = (value.func, value.args, value.keywords)
        elif isinstance(value, staticmethod | classmethod) or inspect.ismethod(value):
            value = value.__func__
        if isinstance(value, dict | list | tuple | set | frozenset) and depth < 4:
            items = value.items() if isinstance(value, dict) else value
            described = [repr(self._describe(item, depth + 1)) for item in items]
            return sorted(described) if isinstance(value, set | frozenset) else described
        if inspect.isfunction(inner := inspect.unwrap(value) if callable(value) else None):
            value = inner
        kind = value if isinstance(value, type | FunctionType) else type(value)
        if id(kind) not in self.seen and self._is_own(kind):
            self.seen.add(id(kind))
            self._visit_class(kind) if isinstance(kind, type) else self._visit_function(kind)
        return kind.__name__

    def _visit_class(self, kind: type) -> None:
        members = {k: v for k, v in vars(kind).items() if k not in _BOOKKEEPING}
        members = {k: v for k, v in members.items() if callable(v) or not k.startswith("__")}
        self._record(kind.__name__, (self._describe(kind.__bases__), sorted(members)))
        for name, member in sorted(members.items()):
            self.note(f"{kind.__name__}.{name}", member)

    def _visit_function(self, function: FunctionType) -> None:
        code, name = function.__code__, function.__qualname__.rpartition("<locals>.")[2]
        defaults = self._describe((function.__defaults__, function.__kwdefaults__))
        self._record(name, (list(self._instructions(code)), defaults))
        names = sorted(set(_names(code)))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that is not assigned yet
                used[variable] = cell.cell_contents
        for module in [each for each in used.values() if isinstance(each, ModuleType)]:
            if self._is_own(module):
                used |= {name: vars(module)[name] for name in names if name in vars(module)}
        for variable, value in used.items():
            self.note(variable, value)

    def _instructions(self, code: CodeType) -> Iterator[Any]:
        for instruction in dis.get_instructions(code):
            argument = instruction.argval
            if isinstance(argument, CodeType):
                yield list(self._instructions(argument))
            elif instruction.opname != "NOP":  # which only marks a line
                yield instruction.opname, self._describe(argument)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
