"""Saving a part's attributes, and putting them back."""

import copy
import inspect
import logging
import zlib
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Generator, Tensor, nn

from mbrl.config.settings import Section
from mbrl.data.packing import pack, unpack
from mbrl.errors import InputError

# What a part was built with, and is built with again.
_DESCRIPTIONS = (Section, type, partial, range, PurePath, logging.Logger, torch.device)
_TYPES = (torch.dtype, np.dtype, ModuleType)
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class NotBuilt(InputError):
    """A saved network or optimiser has no counterpart to be loaded into."""


class Stateful:
    """A built-in part saves what it names in `checkpoint_keys`, which are the file format.

    A user's class saves each of its attributes under its name, or raises an error that names it:
    whatever has a `state_dict`, generators, tensors, plain data, and containers and ordinary
    objects of these. Settings, functions and the names in `unsaved` stay as built.
    """

    checkpoint_keys: ClassVar[tuple[str, ...]] = ()  # added to those of the parent classes
    unsaved: ClassVar[tuple[str, ...]] = ()  # likewise

    def state_dict(self) -> dict[str, Any]:
        return _save_all(_attributes(self), type(self).__name__)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        device = getattr(self, "device", "cpu")
        if _is_built_in(self):
            state = {key: state[key] for key in _declared(self, "checkpoint_keys") if key in state}
        _load_attributes(self, state, type(self).__name__, device)


def _is_built_in(part: Any) -> bool:
    return type(part).__module__.startswith("mbrl.")


def _declared(part: Any, name: str) -> list[str]:
    return [key for kind in reversed(type(part).__mro__) for key in vars(kind).get(name, ())]


def _attributes(owner: Any) -> dict[str, Any]:
    if isinstance(owner, Stateful) and _is_built_in(owner):
        return {key: getattr(owner, key) for key in _declared(owner, "checkpoint_keys")}
    found = dict(vars(owner))
    if isinstance(owner, nn.Module):
        found = {name: value for name, value in found.items() if name not in _MODULE_INTERNALS}
        found |= owner._modules | owner._parameters | owner._buffers
    skipped = _declared(owner, "unsaved")
    return {name: value for name, value in found.items() if name not in skipped}


def _save_all(values: Mapping[Any, Any], path: str) -> dict[Any, Any]:
    saved = {key: _save(value, f"{path}.{key}") for key, value in values.items()}
    return {key: value for key, value in saved.items() if value is not None}


def _save(value: Any, path: str) -> dict[str, Any] | None:
    if isinstance(value, _DESCRIPTIONS + _TYPES) or inspect.isroutine(value):
        return None
    if hasattr(value, "state_dict"):
        is_ours = isinstance(value, Stateful | nn.Module) or _is_built_in(value)
        state = value.state_dict()  # another class's may hold arrays, which would not load
        return {"parts": [state]} if is_ours else {"state": _packed(state, f"{path}.state_dict()")}
    if isinstance(value, Generator):
        return {"random": value.get_state()}
    if isinstance(value, Tensor):
        return {"weight" if _is_weight(value) else "data": pack(value.detach())}
    try:
        return {"data": pack(value)}
    except (TypeError, RecursionError):
        pass
    if path.count(".") < 12:  # deeper is a circle of references
        if isinstance(value, list | tuple):
            return {"items": _save_all(dict(enumerate(value)), path)}
        if isinstance(value, dict) and all(isinstance(key, str | int) for key in value):
            return {"items": _save_all(value, path)}
        if _is_ordinary(value):
            return {"attributes": _save_all(_attributes(value), path)}
    raise InputError(
        f"{path} is a {type(value).__name__}, which cannot be saved for a resume. Give it "
        "state_dict and load_state_dict or, if it holds no state, list it in the class's `unsaved`."
    )


def _packed(state: Any, path: str) -> Any:
    try:
        return pack(state)
    except TypeError as error:
        raise InputError(f"{path} cannot be saved for a resume: {error}.") from None


def _is_weight(value: Any) -> bool:
    is_trainable = isinstance(value, Tensor) and value.requires_grad and value.is_leaf
    return is_trainable or isinstance(value, nn.Parameter)


def _is_ordinary(value: Any) -> bool:
    """Whether its attributes are all that it holds, unlike a file, a lock or an iterator."""
    try:
        _, arguments, state, items, entries = value.__reduce_ex__(2)
    except (TypeError, ValueError, NotImplementedError):
        return False
    is_bare = arguments == (type(value),) and items is None and entries is None
    return is_bare and hasattr(value, "__dict__") and not isinstance(state, tuple)  # as slots give


def _load_attributes(owner: Any, state: Mapping[str, Any], path: str, device: Any) -> None:
    for name, saved in state.items():
        value = getattr(owner, name, None)
        loaded = _load(value, saved, f"{path}.{name}", device)
        if loaded is not value or not hasattr(owner, name):
            setattr(owner, name, loaded)


def _load(value: Any, saved: Mapping[str, Any], path: str, device: Any) -> Any:
    """Loads into the value where something else may hold it, such as an optimiser."""
    [(kind, content)] = saved.items()
    if kind == "data":
        return _load_data(value, unpack(content, device))
    if kind == "random":
        return _load_generator(value or Generator(device), content)
    if value is None:
        raise NotBuilt(f"{path} is saved, but does not exist yet. Build it in __init__.")
    if kind == "weight":
        value.data = unpack(content, device)
    elif kind == "state":
        value.load_state_dict(unpack(content, device))
    elif kind == "attributes":
        _load_attributes(value, content, path, device)
    elif kind == "items":
        for key, item in content.items():
            old = _item(value, key)
            if (loaded := _load(old, item, f"{path}.{key}", device)) is not old:
                value = _with_item(value, key, loaded)
    else:  # one part, or a container of them
        held = value.values() if isinstance(value, dict) else value
        parts = [value] if hasattr(value, "state_dict") else held
        parts = [part for part in parts if hasattr(part, "state_dict")]
        if len(parts) != len(content):
            raise NotBuilt(f"{path} is saved with other parts than it has. Build it in __init__.")
        for part, state in zip(parts, content, strict=True):
            # torch's optimisers would keep these very tensors, and change them.
            is_optimizer = isinstance(part, torch.optim.Optimizer)
            part.load_state_dict(copy.deepcopy(state) if is_optimizer else state)
    return value


def _item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return container[key] if isinstance(container, defaultdict) else container.get(key)
    return container[key] if key < len(container) else None


def _with_item(container: Any, key: Any, item: Any) -> Any:
    if isinstance(container, tuple):
        return tuple.__new__(type(container), (*container[:key], item, *container[key + 1 :]))
    if isinstance(container, list):
        container[key : key + 1] = [item]
    else:
        container[key] = item
    return container


def _load_data(value: Any, data: Any) -> Any:
    """Trainable tensors stay the objects that their optimiser holds."""
    if _is_weight(value):
        value.data = data
        return value
    if isinstance(value, list | tuple) and isinstance(data, list | tuple) and value:
        is_trainable = all(map(_is_weight, value))
        if is_trainable and len(value) == len(data):
            return type(value)(map(_load_data, value, data))
    return data


def _load_generator(generator: Generator, state: Tensor) -> Generator:
    if state.shape == generator.get_state().shape:
        return generator.set_state(state)
    # Saved on another kind of device, whose generator has another algorithm.
    return generator.manual_seed(zlib.crc32(state.numpy().tobytes()))
