"""Plain data in a form that `torch.load(weights_only=True)` accepts, and back."""

import builtins
import dataclasses
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mbrl.config.values import Moment

_SCALARS = (type(None), bool, int, float, str, bytes)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = (list, dict, set, int, float)


def pack(value: Any) -> Any:
    """Numbers, text, arrays, random generators, records and containers; else a TypeError."""
    kind = type(value)
    if kind is int and value.bit_length() > 1024:  # which torch.load would refuse
        return {"integer": hex(value)}
    if kind in _SCALARS:
        return value
    if kind is Moment:
        return float(value)
    if isinstance(value, Tensor) and not (value.requires_grad and value.is_leaf):
        return {"tensor": value.detach().as_subclass(Tensor)}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        name = "array" if isinstance(value, np.ndarray) else "number"
        return {name: torch.from_numpy(np.array(value, value.dtype.newbyteorder("=")))}
    if isinstance(value, np.random.Generator):
        return {"generator": pack(value.bit_generator.state)}
    if isinstance(value, np.random.RandomState):
        return {"random_state": pack(value.get_state(legacy=False))}
    if kind is random.Random:
        return {"python_random": value.getstate()}
    if kind in _SEQUENCES.values():
        return {kind.__name__: [pack(item) for item in value]}
    if kind in _MAPPINGS.values():
        return {kind.__name__: [(pack(key), pack(item)) for key, item in value.items()]}
    if kind is deque:
        return {"deque": pack((list(value), value.maxlen))}
    if kind is defaultdict and value.default_factory in _FACTORIES:
        return {"defaultdict": pack((value.default_factory.__name__, dict(value)))}
    if _record_class(kind.__module__, kind.__qualname__) is kind:
        fields = tuple(value) if isinstance(value, tuple) else vars(value)
        fields = value.name if isinstance(value, Enum) else fields
        return {"record": pack((kind.__module__, kind.__qualname__, fields))}
    raise TypeError(f"{kind.__name__} is not plain data")


def unpack(packed: Any, device: torch.device | str = "cpu") -> Any:
    if not isinstance(packed, dict):
        return packed
    [(kind, content)] = packed.items()
    if kind == "tensor":
        return content.to(device, copy=True)
    if kind in ("array", "number"):
        array = content.numpy().copy()
        return array if kind == "array" else array[()]
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](unpack(item, device) for item in content)
    if kind in _MAPPINGS:
        return _MAPPINGS[kind]({unpack(key): unpack(item, device) for key, item in content})
    if kind == "python_random":
        generator = random.Random()
        generator.setstate(content)
        return generator
    return _rebuilt(kind, unpack(content, device))


def _rebuilt(kind: str, content: Any) -> Any:
    if kind == "integer":
        return int(content, 16)
    if kind == "generator":
        names = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
        bits = {name: getattr(np.random, name) for name in names}[content["bit_generator"]]()
        bits.state = content
        return np.random.Generator(bits)
    if kind == "random_state":
        legacy = np.random.RandomState()
        legacy.set_state(content)
        return legacy
    if kind == "deque":
        return deque(*content)
    if kind == "defaultdict":
        factories = {factory.__name__: factory for factory in _FACTORIES}
        return defaultdict(factories[content[0]], content[1])
    module, name, fields = content
    if (record_class := _record_class(module, name)) is None:
        raise TypeError(f"the class {name} of module {module} is no longer defined")
    if issubclass(record_class, Enum):
        return record_class[fields]
    if issubclass(record_class, tuple):
        return tuple.__new__(record_class, fields)
    record = object.__new__(record_class)
    vars(record).update(fields)
    return record


def _record_class(module: str, name: str) -> Any:
    """A named tuple, a dataclass or an enum. Nothing is imported, and no code of it is run."""
    found = vars(sys.modules.get(module, builtins)).get(name)
    if not isinstance(found, type) or hasattr(found, "__del__"):
        return None
    if issubclass(found, Enum):
        return found
    is_dataclass = dataclasses.is_dataclass(found) and not hasattr(found, "__slots__")
    return (
        found if is_dataclass or (issubclass(found, tuple) and hasattr(found, "_fields")) else None
    )
